SELECT s.instance_id, s.repo, s.pr1_head_sha AS sha, d.runner, s.clone_path, s.synthetic,
    -- PR2's tests run here too. Only the paths of their files count.
    array_sort(array_union(d.test_files, c.anticipation_test_files)) AS test_files
FROM pr2_sets c
JOIN selected s ON s.instance_id = c.instance_id
JOIN pr1_diffs d ON d.instance_id = c.instance_id
WHERE c.reaches_pr1
ORDER BY s.instance_id
