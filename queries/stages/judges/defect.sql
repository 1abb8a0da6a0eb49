SELECT
  s.instance_id, pr1.description AS pr1_text, pr1.patch AS pr1_patch,
  pr2s.statement AS pr2_statement, pr2.patch AS pr2_patch, pr2.test_patch AS pr2_test_patch,
  e.regression_tests
FROM statement s
JOIN pr1_material pr1 ON pr1.instance_id = s.instance_id
JOIN pr2_material pr2 ON pr2.instance_id = s.instance_id
JOIN pr2_statements pr2s ON pr2s.instance_id = s.instance_id
JOIN executable e ON e.instance_id = s.instance_id
WHERE s.kept AND pr2s.text_pending IS NULL
ORDER BY s.instance_id
