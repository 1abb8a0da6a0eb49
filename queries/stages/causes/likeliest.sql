-- The chains within --limit: the likeliest of each repository, and any that --only names. One chain
-- of each fix stands for it while the tests look for its cause.
SELECT
  * EXCLUDE (place),
  {{ locate_causes }} AND NOT forced
    AND row_number() OVER (PARTITION BY repo, pr2_head_sha ORDER BY place) = 1 AS stands_for_fix
FROM (
  SELECT
    instance_id, repo, pr1_base_sha, pr1_head_sha, pr2_base_sha, pr2_head_sha, forced,
    row_number() OVER (PARTITION BY repo ORDER BY score DESC NULLS LAST, instance_id) AS place
  FROM judged WHERE kept
) JOIN (SELECT repo, clone_path, synthetic FROM repositories) USING (repo)
WHERE forced OR {{ limit }} = 0 OR place <= {{ limit }}
ORDER BY instance_id
