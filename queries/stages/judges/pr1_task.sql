SELECT p.instance_id, p.statement, d.patch, d.test_patch
FROM pr1_statements p
JOIN pr1_material d ON d.instance_id = p.instance_id
JOIN statement s ON s.instance_id = p.instance_id
WHERE s.kept AND p.text_pending IS NULL
ORDER BY p.instance_id
