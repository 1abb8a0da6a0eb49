{% import "queries/macros/judges.sql" as m %}
SELECT c.instance_id, r.clone_path, c.pr1_base_sha AS base_sha, c.pr1_head_sha AS head_sha, {{ m.text_of("p") }} AS description
FROM overlay_forms f
JOIN chains c ON c.instance_id = f.instance_id
JOIN repositories r ON r.repo = c.repo
JOIN changes p ON p.repo = c.repo AND p.head_sha = c.pr1_head_sha
WHERE f.ran AND f.held_out > 0
ORDER BY c.instance_id
