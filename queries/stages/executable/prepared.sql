-- Each selected chain with all that PR1's states need, or why they cannot run.
{% import "queries/macros/states.sql" as m %}
{% import "queries/macros/repairs.sql" as repairs %}
SELECT
  s.instance_id, s.repo, s.pr1_base_sha, s.pr1_head_sha, s.pr2_base_sha, s.pr2_head_sha,
  pr1.runner, pr1.language,
  {{ m.or_empty("pr1.test_files") }} AS pr1_test_files,
  {{ m.or_empty("pr2.test_files") }} AS anticipation_test_files,
  CASE WHEN e.status = 'done' THEN e.environment END AS pr1_environment,
  e.install_cmd,
  CASE
    WHEN 'failed' IN (pr1.status, pr2.status) THEN 'harness_fault'
    WHEN pr1.status <> 'done' THEN 'pr1_' || pr1.reason
    WHEN pr2.status <> 'done' THEN 'pr2_' || pr2.reason
    WHEN pr1.runner <> pr2.runner THEN 'runner_changed'
    WHEN e.status <> 'done' THEN 'env_failed_pr1'
  END AS failure,
  coalesce(pr1.reason, pr2.reason, e.reason) AS detail
FROM selected s
JOIN pr1_diffs pr1 ON pr1.instance_id = s.instance_id
JOIN pr2_diffs pr2 ON pr2.instance_id = s.instance_id
LEFT JOIN {{ repairs.environments("pr1") }} e ON e.instance_id = s.instance_id
ORDER BY s.instance_id
