-- The reference solution of each chain that has one, and the interface that its statement will give.
SELECT
  c.instance_id, s.clone_path, c.pr1_base_sha AS start_sha, c.pr1_head_sha AS source_sha, f.ported_patch AS patch,
  CASE WHEN f.ported_patch IS NULL THEN c.pr2_base_sha END AS transplant_base_sha,
  CASE WHEN f.ported_patch IS NULL THEN c.pr2_head_sha END AS transplant_head_sha,
  c.pr2_base_sha, c.pr2_head_sha, c.anticipation_test_files, d.interface, d.stated_names
FROM overlay_forms f
JOIN pr1_sets c ON c.instance_id = f.instance_id
JOIN selected s ON s.instance_id = f.instance_id
JOIN pr1_descriptions d ON d.instance_id = f.instance_id
WHERE {{ fair }} AND f.attained > 0 AND d.status = 'done'
ORDER BY c.instance_id
