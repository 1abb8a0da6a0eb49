-- Fairness is judged on the finished statement, by judges that see PR2 and write nothing.
-- A draft is finished once it is repaired, or someone has ruled on whether it needs to be.
{% import "queries/macros/judges.sql" as m %}
SELECT
  s.instance_id, s.statement,
  pr1.patch AS pr1_patch, pr1.test_patch AS pr1_test_patch,
  pr2.description AS pr2_text, pr2.patch AS pr2_patch, pr2.test_patch AS pr2_test_patch
FROM pr1_statements s
JOIN pr1_material pr1 ON pr1.instance_id = s.instance_id
JOIN pr2_material pr2 ON pr2.instance_id = s.instance_id
LEFT JOIN corrections k ON k.instance_id = s.instance_id AND k.verdict = 'pr1_code'
WHERE s.text_owed IS NULL AND (s.repaired OR s.review_owed IS NULL OR k.value IS NOT NULL)
  AND {{ m.has_model(models, position) }}
ORDER BY s.instance_id
