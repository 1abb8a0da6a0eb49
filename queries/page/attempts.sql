-- Each attempt with its patch, its failed tests and the logs of those. `show` and `shell` name a `run`
-- and an `instance_id`; the report takes all, cut to `longest_attempt` characters and `most_failures` tests.
{% import "queries/macros/reports.sql" as stored %}
{% set is_cut = run is not defined -%}
{% set chosen %}{% if is_cut %}true{% else %}run = {{ run }} AND instance_id = {{ instance_id }}{% endif %}{% endset -%}
WITH
failed AS (
  SELECT *, counts_for = 'y' OR test_set = 'PR2_PASS_TO_PASS' AS is_held_out,
         row_number() OVER (PARTITION BY run, instance_id, attempt ORDER BY counts_for DESC, test_id) AS place
  -- Results of earlier versions name no log.
  FROM (SELECT * FROM result_tests UNION ALL BY NAME SELECT '' AS log, false AS in_doubt WHERE false)
  WHERE outcome <> 'passed' AND {{ chosen }}
),
failures AS (
  SELECT run, instance_id, attempt, count(*) AS failed,
         min(log) FILTER (WHERE NOT is_held_out) AS own_log, min(log) FILTER (WHERE is_held_out) AS held_out_log,
         array_agg(named_struct(
           'test_set', test_set, 'test_id', test_id, 'outcome', outcome, 'in_doubt', in_doubt,
           'message', {% if is_cut %}left(message, {{ longest_attempt // most_failures }}){% else %}message{% endif %}
         ) ORDER BY place){% if is_cut %} FILTER (WHERE place <= {{ most_failures }}){% endif %} AS failures
  FROM failed
  GROUP BY 1, 2, 3
)
SELECT
  r.instance_id, r.run, r.attempt, status, x, y, resolved, agent_log, failed, failures, own_log, held_out_log,
  {% if is_cut -%}
  left(detail, 500) AS detail, left(patch, {{ longest_attempt }} + 1) AS patch
  {% else -%}
  detail, patch, model, mode, start, instance_hash, recalled_names, cost_usd, agent_seconds, exit_code
  {% endif -%}
FROM (SELECT * FROM {{ stored.results() }} WHERE {{ chosen }}) AS r
LEFT JOIN (SELECT * FROM predictions WHERE {{ chosen }}) AS p
  ON p.run = r.run AND p.instance_id = r.instance_id AND p.attempt = r.attempt
LEFT JOIN failures AS f ON f.run = r.run AND f.instance_id = r.instance_id AND f.attempt = r.attempt
ORDER BY r.instance_id, r.run, r.attempt
