SELECT e.instance_id, p.title, p.body, p.pr, p.head_sha, t.pr2_issue_text AS issue_text
FROM executable e
JOIN changes p ON p.repo = e.repo AND p.head_sha = e.pr2_head_sha
LEFT JOIN threads t ON t.instance_id = e.instance_id
WHERE e.kept
ORDER BY e.instance_id
