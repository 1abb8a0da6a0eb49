-- The tasks that a judge found unfair for more than a leak, once every judge has answered.
{% import "queries/macros/fairness.sql" as fairness %}
WITH objected AS (
  SELECT instance_id, string_agg(concat(fairness, ': ', rationale), chr(10) ORDER BY judge) FILTER (WHERE fairness <> 'clean') AS objections
  FROM ({{ fairness.first_verdicts() }})
  GROUP BY instance_id
  HAVING bool_and(status = 'done') AND NOT bool_and(regexp_like(fairness, '^(clean|leaks)'))
)
SELECT t.* EXCLUDE (attainability, regression_tests, unchanged_failures, removed_tests), o.objections
FROM ({{ fairness.tasks("pr1_curated", "fair_sets") }}) t
JOIN objected o ON o.instance_id = t.instance_id
WHERE t.instance_id IN (SELECT instance_id FROM fair_sets WHERE fair)
ORDER BY t.instance_id
