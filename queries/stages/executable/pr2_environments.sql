SELECT s.instance_id, s.repo, s.pr2_head_sha AS sha, d.runner, d.test_files, s.clone_path, s.synthetic
FROM prepared c
JOIN selected s ON s.instance_id = c.instance_id
JOIN pr2_diffs d ON d.instance_id = c.instance_id
WHERE c.failure IS NULL
ORDER BY s.instance_id
