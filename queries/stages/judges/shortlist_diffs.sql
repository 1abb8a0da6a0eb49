WITH wanted AS (
  SELECT
    instance_id, repo, 'fix' AS role, pr2_base_sha AS base_sha, pr2_head_sha AS head_sha,
    NULL AS fix_base_sha, NULL AS fix_head_sha
  FROM shortlist
  UNION ALL
  SELECT s.instance_id, s.repo, 'suspect', u.base_sha, u.head_sha, s.pr2_base_sha, s.pr2_head_sha
  FROM shortlist s
  JOIN suspects u ON u.instance_id = s.instance_id
)
SELECT w.*, r.clone_path
FROM wanted w
JOIN repositories r ON r.repo = w.repo
ORDER BY w.instance_id, w.role, w.head_sha
