-- The tasks that have lost sentences or tests, and are judged again.
SELECT s.instance_id, coalesce(x.statement, s.statement) AS statement
FROM pr1_curated s
LEFT JOIN redactions x ON x.instance_id = s.instance_id
LEFT JOIN remedies r ON r.instance_id = s.instance_id
WHERE x.status = 'done' OR r.unfair_tests IS NOT NULL
ORDER BY s.instance_id
