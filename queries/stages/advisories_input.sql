-- The changes among which each advisory's fix is looked for.
SELECT r.repo, r.url, r.clone_path, r.tip, c.head_sha, c.title, c.commits, c.pull_request
FROM changes c
JOIN repositories r ON r.repo = c.repo
WHERE {{ advisories | length > 0 }}
ORDER BY r.repo, c.landed_at, c.head_sha
