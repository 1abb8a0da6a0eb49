-- A statement that the stage `written` gave, beside the change and tests that it must lead to.
SELECT w.instance_id, w.statement, m.* EXCEPT (instance_id, description, issue)
FROM {{ written | identifier }} w
JOIN {{ material | identifier }} m ON m.instance_id = w.instance_id
WHERE w.status = 'done'
ORDER BY w.instance_id
