-- Fairness is judged on the finished statement, by judges that see PR2 and write nothing; `again`,
-- on what a remedy left of the task. A draft is finished once it is repaired, or someone has ruled on
-- whether it needs to be.
{% import "queries/macros/judges.sql" as m %}
{% import "queries/macros/fairness.sql" as fairness %}
SELECT t.*
FROM ({{ fairness.tasks("remedied", "graded_sets") if again else fairness.tasks("pr1_curated", "fair_sets") }}) t
JOIN pr1_curated s ON s.instance_id = t.instance_id
LEFT JOIN corrections k ON k.instance_id = t.instance_id AND k.verdict = 'pr1_code'
WHERE s.text_pending IS NULL AND (s.repaired OR s.review_pending IS NULL OR k.value IS NOT NULL)
  AND {{ m.has_model(models, position) }}
ORDER BY t.instance_id
