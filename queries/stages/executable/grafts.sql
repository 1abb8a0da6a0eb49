-- The chains whose fix, merged by lines, mends no held-out test: it conflicts, or lacks an import or
-- a helper. Where the tests are not even collected, PR2's test hunks are tried first.
{% import "queries/macros/states.sql" as m %}
SELECT
  c.instance_id, s.clone_path, s.synthetic, c.pr1_environment AS environment, c.runner,
  c.anticipation_test_files AS test_files, c.anticipation_selected_tests AS only_tests,
  t.held_out_tests AS wanted, c.pr1_head_sha AS source_sha,
  c.pr2_base_sha AS transplant_base_sha, c.pr2_head_sha AS transplant_head_sha,
  c.pr2_base_sha AS overlay_base_sha, c.pr2_head_sha AS overlay_sha,
  CASE WHEN t.uncollected > 0 THEN 'hunks' ELSE 'files' END AS overlay_form
FROM pr1_sets c
JOIN selected s ON s.instance_id = c.instance_id
JOIN {{ m.trials(m.all_of(["held_out_runs", "transplant_runs"])) }} t ON t.instance_id = c.instance_id
LEFT JOIN unported u ON u.instance_id = c.instance_id
WHERE t.held_out > 0 AND t.attained = 0 AND (u.instance_id IS NOT NULL OR t.uncollected = 0)
ORDER BY c.instance_id
