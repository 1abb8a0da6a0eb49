-- What the graded attempts show of each instance, in each form that it has had. Known answers show nothing.
{% import "queries/macros/reports.sql" as stored %}
WITH graded AS (
    SELECT r.*, coalesce(
        anticipated AND cardinality(recalled_names) = 0 AND NOT copies_humans AND coalesce(cardinality(exposed_copies), 0) = 0, false
    ) AS is_witness,
    -- A file that is graded again under another name has no new attempts.
    source = 'file' AND row_number() OVER (
        PARTITION BY source, r.model, r.mode, instance_id, instance_hash, attempt, patch_hash ORDER BY r.run
    ) > 1 AS is_repeat
    FROM {{ stored.results() }} AS r JOIN runs ON runs.run = r.run
    -- An empty prediction may be a folder that nobody opened.
    WHERE (source = 'agent' OR source = 'file' AND r.status NOT IN ('missing', 'empty')) AND r.mode <> 'direct'
      AND r.y IS NOT NULL AND r.resolved IS NOT NULL AND r.instance_hash IS NOT NULL
),
attempts AS (
    SELECT * FROM graded WHERE NOT is_repeat AND (copies_humans AND cardinality(recalled_names) > 0) IS NOT TRUE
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
