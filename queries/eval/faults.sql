-- Whose fault the failures of each run are.
SELECT run, coalesce(fault, status) AS fault, count(*) AS results, min(instance_id) AS example
FROM failure_verdicts
GROUP BY 1, 2
ORDER BY run, results DESC, fault
