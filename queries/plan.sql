-- The totals that `plan` opens with. `stage_runs` says what a chain has cost in this store.
WITH
planned AS (
  SELECT * FROM candidates
  WHERE instance_id NOT IN (SELECT instance_id FROM earlier_chains) AND instance_id IN (
      SELECT instance_id FROM wave UNION ALL SELECT instance_id FROM candidates WHERE forced
      {% if awaits_judges %}
      UNION ALL
      SELECT instance_id FROM (SELECT *, row_number() OVER (PARTITION BY repo ORDER BY instance_id) AS place FROM shortlist)
      WHERE {{ limit }} = 0 OR place <= {{ limit }}
      {% endif %})
)
SELECT * FROM
  (SELECT count(*) AS chains FROM planned),
  (SELECT count(DISTINCT sha) AS installs FROM (SELECT unnest([pr1_head_sha, pr2_head_sha]) AS sha FROM planned)),
  {% if has_history -%}
  (SELECT sum(seconds) / sum(rows_computed) AS seconds_each FROM stage_runs WHERE stage = 'executable' AND rows_computed > 0)
  {%- else %}(SELECT CAST(NULL AS DOUBLE) AS seconds_each){% endif %}
