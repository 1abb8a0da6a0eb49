{% import "queries/macros/judges.sql" as m %}
SELECT x.instance_id, {{ m.text_of("p") }} AS description, d.patch, d.test_patch, x.fixed_files, x.other_files
FROM port_excerpts x
JOIN unported u ON u.instance_id = x.instance_id
JOIN pr2_diffs d ON d.instance_id = x.instance_id
JOIN changes p ON p.repo = u.repo AND p.head_sha = u.pr2_head_sha
WHERE x.status = 'done'
ORDER BY x.instance_id
