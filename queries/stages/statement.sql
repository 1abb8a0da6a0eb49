SELECT
  j.instance_id, j.repo,
  p1.text AS problem_statement, p1.raw AS problem_statement_raw,
  p2.text AS pr2_problem_statement, p2.raw AS pr2_problem_statement_raw,
  'rules' AS statement_writer, NULL::BIGINT AS clarity_score,
  NULL::TEXT AS pr1_code, NULL::TEXT AS pr1_code_original, false AS pr1_spec_repaired,
  NULL::TEXT AS pr2_spec_code, NULL::TEXT AS pr2_spec_code_original, false AS pr2_spec_repaired,
  NULL::TEXT AS fairness, []::TEXT[] AS fairness_judges, []::TEXT[] AS leaked_names,
  (j.forced OR p1.text IS NOT NULL) AS kept,
  CASE WHEN NOT j.forced AND p1.text IS NULL THEN 'no_statement' END AS reason
FROM pr1_text p1
JOIN pr2_text p2 ON p2.instance_id = p1.instance_id
JOIN judged j ON j.instance_id = p1.instance_id
ORDER BY j.instance_id
