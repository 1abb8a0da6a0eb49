SELECT
  s.instance_id, s.pr2_problem_statement_raw AS description, d.patch, d.test_patch,
  t.linked_issues AS issues, t.pr_comments AS comments
FROM statement s
JOIN pr2_material d ON d.instance_id = s.instance_id
LEFT JOIN threads t ON t.instance_id = s.instance_id
WHERE s.kept
ORDER BY s.instance_id
