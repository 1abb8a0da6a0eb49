SELECT e.instance_id, p.title, p.body, p.pr, p.head_sha, r.issue_text, d.release_note, d.documentation
FROM executable e
JOIN chains c ON c.instance_id = e.instance_id
JOIN changes p ON p.repo = c.repo AND p.head_sha = c.pr1_head_sha
LEFT JOIN pr1_reports r ON r.repo = c.repo AND r.head_sha = c.pr1_head_sha
LEFT JOIN pr1_descriptions d ON d.instance_id = e.instance_id
WHERE e.kept
ORDER BY e.instance_id
