-- The chains that a gate drops on a reviewer's word. That holds for an imported or released copy too.
SELECT g.instance_id, min(g.reason) AS reason
FROM (SELECT instance_id, reason FROM judged UNION ALL SELECT instance_id, reason FROM statement) g
JOIN corrections c ON c.instance_id = g.instance_id
WHERE g.reason IN (c.value, c.verdict || '_' || c.value) OR c.verdict = 'clarity_score' AND g.reason = 'unclear'
GROUP BY g.instance_id
ORDER BY g.instance_id
