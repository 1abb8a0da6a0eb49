-- The runs whose scores are not those of the present test split, and how they differ from it.
{% import "queries/macros/reports.sql" as stored %}
{% import "queries/macros/instances.sql" as instance %}
WITH counted AS (
    SELECT run, count(*) AS graded,
           count(*) FILTER (WHERE array_has(splits, 'test') IS NOT TRUE) AS outside,
           count(*) FILTER (WHERE array_has(splits, 'test') AND graded_hash <> present_hash) AS changed
    FROM (SELECT DISTINCT run, instance_id, instance_hash AS graded_hash FROM {{ stored.results() }})
    LEFT JOIN (SELECT instance_id AS present_id, splits, {{ instance.hash() }} AS present_hash FROM {{ stored.instances() }}) ON present_id = instance_id
    WHERE {{ runs | length == 0 }} OR array_has({{ runs or [""] }}, run)
    GROUP BY run
)
SELECT concat(
    'of the ', graded, ' instance(s) of `', run, '`, ', outside, ' are outside the test split and ', changed,
    ' have changed since they were graded; `foresight scores --split test` leaves them out') AS warning
FROM counted
WHERE outside + changed > 0
ORDER BY run
