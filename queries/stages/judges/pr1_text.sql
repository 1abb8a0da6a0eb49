SELECT e.instance_id, p.title, p.body, p.pr, p.head_sha, r.issue_text
FROM executable e
JOIN candidates c ON c.instance_id = e.instance_id
JOIN changes p ON p.repo = c.repo AND p.head_sha = c.pr1_head_sha
LEFT JOIN pr1_reports r ON r.repo = c.repo AND r.head_sha = c.pr1_head_sha
WHERE e.kept
ORDER BY e.instance_id
