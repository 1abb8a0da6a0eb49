-- The patches that are read for signs of recall: all but the known answers.
SELECT t.request, clone_path, start_sha, p.patch, statement, pr1_base_sha, pr1_head_sha, pr2_base_sha, pr2_head_sha
FROM eval_tasks AS t JOIN eval_predictions AS p ON p.request = t.request
WHERE p.status IS NULL AND source IN ('file', 'agent')
ORDER BY t.request
