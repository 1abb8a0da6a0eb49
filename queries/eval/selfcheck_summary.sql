-- The self-check's `round`, beside the latest earlier check of the same instances.
WITH compared AS (
    SELECT *, lag(outcomes) OVER (PARTITION BY instance_id, check_name ORDER BY round) AS earlier
    FROM selfchecks
)
SELECT check_name AS "check", expected, count(*) AS instances, count(DISTINCT repo) AS repositories,
       count(*) FILTER (WHERE passed) AS passed,
       concat(count(*) FILTER (WHERE outcomes = earlier), ' of ', count(earlier)) AS "same outcomes as before"
FROM compared
WHERE round = {{ round }}
GROUP BY check_name, expected
ORDER BY array_position(['gold', 'empty', 'transplant', 'reworded', 'direct'], check_name)
