-- The chains to validate.
SELECT instance_id, repo, clone_path, synthetic, pr1_base_sha, pr1_head_sha, pr2_base_sha, pr2_head_sha, forced
FROM chains JOIN (SELECT repo, clone_path, synthetic FROM repositories) USING (repo)
WHERE reason IS NULL
ORDER BY instance_id
