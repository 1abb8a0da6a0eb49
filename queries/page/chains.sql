-- The chains that the report lists: every instance, and those that validation dropped.
{% import "queries/macros/reports.sql" as r %}
{% macro cut(column) %}left({{ column | safe }}, {{ longest_text }} + 1){% endmacro -%}
SELECT
  i.instance_id, i.repo, split_part(trim(problem_statement), chr(10), 1) AS title,
  CASE WHEN excluded THEN 'excluded' WHEN in_sample THEN 'sampled' ELSE 'not sampled' END AS standing,
  coalesce(exclusion_reason, not_ready{% if "sample" in tables %}, m.reason, s.reason{% endif %}) AS reason,
  attainability, severity, mining_category, language, gap_days, created_at, repo_url, provenance, mining_evidence,
  pr1_base_sha, pr1_head_sha, pr2_base_sha, pr2_head_sha, overlay_form, problem_statement, pr2_problem_statement,
  {% for patch in ["patch", "test_patch", "anticipation_patch", "anticipation_test_patch"] -%}
  {{ cut(patch) }} AS {{ patch | identifier }},
  {% endfor -%}
  quality, eligibility_judge, attribution, attribution_judge, clarity_score, pr1_code, pr2_spec_code, fairness,
  impact, reach, failure_mode, mechanism, pr1_difficulty, difficulty, pr1_task_type, pr_comments, linked_issues,
  fair, unfair_reason, removed_tests, FAIL_TO_PASS, PASS_TO_PASS, ANTICIPATION_FAIL_TO_PASS
FROM {{ r.instances() }} i
{% if "sample" in tables -%}
LEFT JOIN (SELECT instance_id, reason FROM sample) m ON m.instance_id = i.instance_id
LEFT JOIN (SELECT instance_id, reason FROM statement) s ON s.instance_id = i.instance_id
{% endif -%}
{% if "executable" in tables -%}
UNION ALL BY NAME
SELECT
  e.instance_id, e.repo, p.title, CASE WHEN e.gradeable THEN 'not sampled' ELSE 'dropped' END AS standing, e.reason,
  e.attainability, c.mining_category, c.language, CAST(c.gap_days AS BIGINT) AS gap_days, c.created_at,
  c.mining_evidence, e.pr1_base_sha, e.pr1_head_sha, e.pr2_base_sha, e.pr2_head_sha,
  {{ cut("pr1.patch") }} AS patch, {{ cut("pr1.test_patch") }} AS test_patch,
  {{ cut("pr2.patch") }} AS anticipation_patch, {{ cut("pr2.test_patch") }} AS anticipation_test_patch,
  j.eligibility AS quality, j.eligibility_judge, j.attribution, j.attribution_judge,
  {% for set in ["FAIL_TO_PASS", "PASS_TO_PASS", "ANTICIPATION_FAIL_TO_PASS"] -%}
  CASE WHEN e.gradeable THEN e.{{ set | identifier }} END AS {{ set | identifier }}{% if not loop.last %},{% endif %}
  {% endfor %}
FROM executable e
JOIN pr1_diffs pr1 ON pr1.instance_id = e.instance_id
JOIN pr2_diffs pr2 ON pr2.instance_id = e.instance_id
{% for alias, table in [["c", "candidates"], ["j", "judged"]] -%}
JOIN {{ ("chains" if "chains" in tables else table) | identifier }} {{ alias | safe }} ON {{ alias | safe }}.instance_id = e.instance_id
{% endfor -%}
LEFT JOIN changes p ON p.repo = e.repo AND p.head_sha = e.pr1_head_sha
WHERE e.instance_id NOT IN (SELECT instance_id FROM instances)
{% endif -%}
ORDER BY instance_id
