-- The tasks that have lost sentences or tests, and are judged again. Where words had to go and
-- could not, the first verdicts stand.
{% import "queries/macros/fairness.sql" as fairness %}
SELECT s.instance_id, coalesce(x.statement, s.statement) AS statement, r.unfair_tests, r.removed_tests
FROM pr1_curated s
LEFT JOIN redactions x ON x.instance_id = s.instance_id
LEFT JOIN remedies r ON r.instance_id = s.instance_id
LEFT JOIN (
  SELECT DISTINCT instance_id AS leaking FROM ({{ fairness.first_verdicts() }}) WHERE fairness LIKE 'leaks%'
) ON leaking = s.instance_id
WHERE x.status = 'done' OR r.unfair_tests IS NOT NULL AND x.instance_id IS NULL AND r.passages IS NULL AND leaking IS NULL
ORDER BY s.instance_id
