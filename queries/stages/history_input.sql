-- A row for each repository, or for each of its pull requests where the forge has been read.
-- The title and body are those at the time of the merge, so PR1's cannot speak of PR2.
SELECT r.repo, r.clone_path, r.tip,
       p.number, p.merge_sha, p.commit_subjects, p.title, p.body, p.created_at
FROM repositories r
LEFT JOIN pull_requests p ON p.repo = r.repo
WHERE r.status = 'done'
ORDER BY r.repo, p.number
