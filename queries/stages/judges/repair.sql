-- Only unstated names (B2) are repaired: saying more cures no other code without changing the task.
SELECT w.instance_id, w.statement, r.rationale AS review, m.patch, m.test_patch
FROM {{ written | identifier }} w
JOIN {{ review | identifier }} r ON r.instance_id = w.instance_id
JOIN {{ material | identifier }} m ON m.instance_id = w.instance_id
WHERE r.{{ code | identifier }} = 'B2'
ORDER BY w.instance_id
