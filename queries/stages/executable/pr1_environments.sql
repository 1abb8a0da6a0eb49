-- Both changes need tests, and one runner: ids from two runners cannot be compared.
SELECT s.instance_id, s.repo, s.pr1_head_sha AS sha, pr1.runner, s.clone_path, s.synthetic,
    -- PR2's tests run here too. Only the paths of their files count.
    array_sort(array_union(pr1.test_files, pr2.test_files)) AS test_files
FROM selected s
JOIN pr1_diffs pr1 ON pr1.instance_id = s.instance_id
JOIN pr2_diffs pr2 ON pr2.instance_id = s.instance_id
WHERE pr1.status = 'done' AND pr2.status = 'done' AND pr1.runner = pr2.runner
ORDER BY s.instance_id
