-- What the graded attempts show of each instance, in each form that it has had. Known answers show nothing.
{% import "queries/macros/reports.sql" as stored %}
WITH attempts AS (
    SELECT r.*, coalesce(
        anticipated AND cardinality(recalled_names) = 0 AND NOT copies_humans AND coalesce(cardinality(exposed_copies), 0) = 0, false
    ) AS is_witness
    FROM {{ stored.results() }} AS r JOIN runs ON runs.run = r.run
    WHERE runs.source IN ('file', 'agent') AND r.mode <> 'direct' AND r.status <> 'missing'
      AND r.y IS NOT NULL AND r.resolved IS NOT NULL AND r.instance_hash IS NOT NULL
),
-- A model is strong if it does the task in at least half of its attempts.
rated AS (SELECT *, avg(CAST(resolved AS INT)) OVER (PARTITION BY model) >= 0.5 AS is_strong FROM attempts)
SELECT
    instance_id, instance_hash, bool_or(is_witness) AS witnessed,
    CASE WHEN bool_or(is_strong AND mode = 'told') THEN NOT bool_or(anticipated) END AS fails_when_told,
    count(*) FILTER (WHERE mode = 'anticipate') AS blind_attempts,
    avg(CASE WHEN mode = 'anticipate' THEN 100.0 * CAST(resolved AND y < 100 AS INT) END) AS miss_rate
FROM rated
GROUP BY instance_id, instance_hash
ORDER BY instance_id, instance_hash
