-- Fairness is judged on the finished statement, by judges that see PR2 and write nothing; `again`,
-- on what a redaction left of it. A draft is finished once it is repaired, or someone has ruled on
-- whether it needs to be.
{% import "queries/macros/judges.sql" as m %}
SELECT
  s.instance_id, {{ m.with_interface("x.statement" if again else "s.statement", "pr1.interface") }} AS statement,
  pr1.patch AS pr1_patch, pr1.test_patch AS pr1_test_patch,
  pr2.description AS pr2_text, pr2.patch AS pr2_patch, pr2.test_patch AS pr2_test_patch,
  f.FAIL_TO_PASS AS pr1_tests, f.ANTICIPATION_FAIL_TO_PASS AS held_out_tests,
  f.attainability, f.regression_tests, f.unchanged_failures, f.removed_tests
FROM pr1_curated s
{% if again %}JOIN redactions x ON x.instance_id = s.instance_id AND x.status = 'done'{% endif %}
JOIN pr1_material pr1 ON pr1.instance_id = s.instance_id
JOIN pr2_material pr2 ON pr2.instance_id = s.instance_id
JOIN fair_sets f ON f.instance_id = s.instance_id
LEFT JOIN corrections k ON k.instance_id = s.instance_id AND k.verdict = 'pr1_code'
WHERE s.text_pending IS NULL AND (s.repaired OR s.review_pending IS NULL OR k.value IS NOT NULL)
  AND {{ m.has_model(models, position) }}
ORDER BY s.instance_id
