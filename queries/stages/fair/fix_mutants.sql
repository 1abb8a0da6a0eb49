-- The reference solution of each sampled chain, with its held-out tests.
SELECT
  e.instance_id, s.clone_path, s.synthetic, e.pr1_environment AS environment, e.runner,
  e.anticipation_test_files AS test_files, e.anticipation_selected_tests AS only_tests,
  f.attainable_tests AS held_out_tests, {{ max_mutants }} AS max_mutants,
  e.pr1_head_sha AS source_sha, e.ported_patch AS patch,
  CASE WHEN e.ported_patch IS NULL THEN e.pr2_base_sha END AS transplant_base_sha,
  CASE WHEN e.ported_patch IS NULL THEN e.pr2_head_sha END AS transplant_head_sha,
  e.pr2_base_sha AS overlay_base_sha, e.pr2_head_sha AS overlay_sha, e.overlay_form
FROM sample
JOIN executable e ON e.instance_id = sample.instance_id
JOIN graded_sets f ON f.instance_id = sample.instance_id
JOIN selected s ON s.instance_id = sample.instance_id
WHERE sample.kept AND f.fair AND {{ max_mutants }} > 0
ORDER BY e.instance_id
