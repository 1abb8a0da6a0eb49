-- Each selected chain with its runner, or why nothing can run.
SELECT
  s.instance_id, s.repo, s.pr1_base_sha, s.pr1_head_sha, s.pr2_base_sha, s.pr2_head_sha,
  pr1.runner, pr1.language,
  CASE
    WHEN 'failed' IN (pr1.status, pr2.status) THEN 'harness_fault'
    WHEN pr1.status <> 'done' THEN 'pr1_' || pr1.reason
    WHEN pr2.status <> 'done' THEN 'pr2_' || pr2.reason
    -- Ids from two runners cannot be compared.
    WHEN pr1.runner <> pr2.runner THEN 'runner_changed'
  END AS failure,
  coalesce(pr1.reason, pr2.reason) AS detail
FROM selected s
JOIN pr1_diffs pr1 ON pr1.instance_id = s.instance_id
JOIN pr2_diffs pr2 ON pr2.instance_id = s.instance_id
ORDER BY s.instance_id
