-- The changes among which each advisory's fix is looked for.
SELECT r.repo, r.url, r.clone_path, r.tip, c.head_sha, c.title, c.commits,
       coalesce(p.number, CASE WHEN c.numbering = 'pull_request' THEN c.pr END) AS pull_request
FROM changes c
JOIN repositories r ON r.repo = c.repo
LEFT JOIN pull_requests p ON p.repo = c.repo AND p.merge_sha = c.head_sha
WHERE {{ advisories | length > 0 }}
ORDER BY r.repo, c.landed_at, c.head_sha, pull_request
