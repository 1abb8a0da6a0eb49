-- The chains to validate: with --limit, the likeliest of each repository and any that --only names.
SELECT instance_id, repo, clone_path, synthetic, pr1_base_sha, pr1_head_sha, pr2_base_sha, pr2_head_sha, forced
FROM (
  SELECT *, row_number() OVER (PARTITION BY repo ORDER BY score DESC NULLS LAST, instance_id) AS place
  FROM judged WHERE kept
) JOIN (SELECT repo, clone_path, synthetic FROM repositories) USING (repo)
WHERE forced OR {{ limit }} = 0 OR place <= {{ limit }}
ORDER BY instance_id
