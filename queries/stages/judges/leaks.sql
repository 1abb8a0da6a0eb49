SELECT
  s.instance_id, s.statement, r.clone_path, c.pr1_base_sha, c.pr1_head_sha, c.pr2_head_sha, c.later_pr,
  concat(d.patch, d.test_patch) AS pr2_diff
FROM {{ statements | identifier }} s
JOIN chains c ON c.instance_id = s.instance_id
JOIN repositories r ON r.repo = c.repo
JOIN pr2_diffs d ON d.instance_id = s.instance_id
WHERE s.statement IS NOT NULL
ORDER BY s.instance_id
