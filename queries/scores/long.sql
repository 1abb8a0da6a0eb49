-- Every score of `runs` as numbers, a row for each run and metric. `k` is that of pass@k.
{% import "queries/macros/scores.sql" as s %}
{% import "queries/macros/reports.sql" as stored %}
WITH chosen AS (SELECT * FROM {{ stored.results_on(split | default(none)) }} WHERE array_has({{ runs }}, run))
SELECT run, metric, k, value, low, high, instances, tasks, faults
FROM (
    SELECT run, metric, place, CAST(NULL AS BIGINT) AS k, value, low, high, instances, tasks, faults
    FROM ({{ s.scores("chosen", ["run"]) }})
    UNION ALL
    SELECT run, concat(metric, '_at_k'), 1000, k, value, low, high, instances, tasks, NULL
    FROM ({{ s.pass_at_k("chosen", ["run"]) }})
    {% if cutoff %}
    UNION ALL
    SELECT run, metric, 2000, NULL, CAST(chains AS DOUBLE), NULL, NULL, instances, tasks, NULL FROM ({{ s.dated("chosen", cutoff) }})
    {% endif %}
)
ORDER BY run, place, metric, k
