-- A statement that a reviewer wrote, beside the change and tests that it must lead to.
SELECT k.instance_id, k.{{ edited | identifier }} AS statement, m.* EXCEPT (instance_id, description, issue)
FROM curation k
JOIN {{ material | identifier }} m ON m.instance_id = k.instance_id
WHERE k.{{ edited | identifier }} IS NOT NULL
ORDER BY k.instance_id
