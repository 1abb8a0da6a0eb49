SELECT s.instance_id, s.repo, s.pr2_head_sha AS sha, c.runner, c.anticipation_test_files AS test_files, s.clone_path, s.synthetic
FROM pr1_sets c JOIN selected s ON s.instance_id = c.instance_id
WHERE c.reaches_pr2
ORDER BY s.instance_id
