-- Both statements, with the verdicts that count: a reviewer overrides a model, and the verdicts on a
-- remedied task replace those on the first.
{% import "queries/macros/judges.sql" as m %}
WITH
{# A reviewer who passed a task has not passed what a remedy has since left of it. -#}
{% set ruling %}CASE WHEN k.fairness <> 'clean' OR cut.instance_id IS NULL THEN k.fairness END{% endset -%}
{% for stage, columns in [["fairness_1", "fairness, model"], ["fairness_2", "fairness, model"], ["leaks", "leaked_names"]] -%}
{{ (stage ~ "_last") | identifier }} AS (
  SELECT instance_id, {{ columns | safe }}, status FROM {{ stage | identifier }}
  WHERE instance_id NOT IN (SELECT instance_id FROM remedied)
  UNION ALL
  SELECT instance_id, {{ columns | safe }}, status FROM {{ (stage ~ "_again") | identifier }}
){% if not loop.last %},{% endif %}
{% endfor -%}
SELECT
  j.instance_id, j.repo, j.forced, coalesce(k.decision = 'accept', false) AS accepted,
  {{ m.with_interface("coalesce(x.statement, p1.statement)", "d.interface") }} AS problem_statement,
  p1.raw AS problem_statement_raw,
  p2.statement AS pr2_problem_statement, p2.raw AS pr2_problem_statement_raw,
  p1.writer AS statement_writer, x.statement IS NOT NULL AS redacted,
  coalesce(CAST(k.clarity_score AS BIGINT), p1.clarity_score) AS clarity_score,
  coalesce(k.pr1_code, p1.pr1_code) AS pr1_code,
  p1.original_code AS pr1_code_original, p1.repaired AS pr1_spec_repaired,
  coalesce(k.pr2_spec_code, p2.pr2_spec_code) AS pr2_spec_code,
  p2.original_code AS pr2_spec_code_original, p2.repaired AS pr2_spec_repaired,
  -- One judge's objection is enough; `clean` needs every judge that was asked.
  coalesce(
    {{ ruling }}, nullif(fairness_1.fairness, 'clean'), nullif(fairness_2.fairness, 'clean'),
    CASE WHEN fairness_2.status IS NULL OR fairness_2.status = 'done' THEN fairness_1.fairness END
  ) AS fairness,
  array_remove_all(
    make_array(coalesce(fairness_1.model, ''), coalesce(fairness_2.model, ''), coalesce(k.fairness_judge, '')), ''
  ) AS fairness_judges,
  leaks.leaked_names,
  coalesce(
    p1.text_pending,
    CASE WHEN k.pr1_code IS NULL OR k.clarity_score IS NULL THEN p1.review_pending END,
    p2.text_pending,
    CASE WHEN k.pr2_spec_code IS NULL THEN p2.review_pending END,
    CASE WHEN {{ ruling }} IS NULL THEN coalesce({{ m.unanswered("fairness_1") }}, {{ m.unanswered("fairness_2") }}, {{ m.unanswered("remedy") }}) END,
    {{ m.unanswered("leaks") }}
  ) AS pending
FROM pr1_curated p1
JOIN pr2_curated p2 ON p2.instance_id = p1.instance_id
JOIN chains j ON j.instance_id = p1.instance_id
LEFT JOIN pr1_descriptions d ON d.instance_id = p1.instance_id
LEFT JOIN redactions x ON x.instance_id = p1.instance_id
LEFT JOIN fairness_1_last fairness_1 ON fairness_1.instance_id = p1.instance_id
LEFT JOIN fairness_2_last fairness_2 ON fairness_2.instance_id = p1.instance_id
LEFT JOIN remedy ON remedy.instance_id = p1.instance_id
LEFT JOIN (SELECT instance_id FROM remedied WHERE instance_id IN (SELECT instance_id FROM remedies)) cut ON cut.instance_id = p1.instance_id
LEFT JOIN leaks_last leaks ON leaks.instance_id = p1.instance_id
LEFT JOIN {{ m.corrected(["clarity_score", "pr1_code", "pr2_spec_code", "fairness", "decision"]) }} k
  ON k.instance_id = p1.instance_id
ORDER BY j.instance_id
