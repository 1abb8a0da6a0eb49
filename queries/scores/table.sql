-- Every score of `runs`, a column for each run.
{% import "queries/macros/scores.sql" as s %}
{% import "queries/macros/reports.sql" as stored %}
WITH chosen AS (SELECT * FROM {{ stored.results_on(split | default(none)) }} WHERE array_has({{ runs }}, run)),
cells AS (
    SELECT run, metric AS _metric, place AS _place, {{ s.shown() }} AS cell FROM ({{ s.scores("chosen", ["run"]) }})
    {% if several_attempts %}
    UNION ALL
    SELECT run, concat(metric, '@', k), CASE metric WHEN 'resolved' THEN 1000 ELSE 2000 END + k, {{ s.shown() }}
    FROM ({{ s.pass_at_k("chosen", ["run"]) }})
    WHERE k > 1
    {% endif %}
    UNION ALL
    SELECT run, concat('status ', status), 3001, CAST(count(*) AS VARCHAR) FROM chosen GROUP BY run, status
    UNION ALL
    SELECT run, 'instances (tasks)', 3000,
           concat(count(DISTINCT instance_id), ' (', count(DISTINCT pr1), ')')
    FROM chosen GROUP BY run
    {% if cutoff %}
    UNION ALL
    SELECT run, concat('chains ', metric, CASE WHEN metric <> 'undated' THEN ' ' || {{ cutoff }} END), 2990, CAST(chains AS VARCHAR) FROM ({{ s.dated("chosen", cutoff) }})
    {% endif %}
    UNION ALL
    SELECT run, 'cost in USD', 3002, CAST(round(sum(cost_usd), 4) AS VARCHAR) FROM chosen GROUP BY run
)
-- The underscores keep these names apart from any run's.
SELECT _metric AS "score [95% interval]"
    {%- for run in runs %}, max(CASE WHEN run = {{ run }} THEN cell END) AS {{ run | identifier }}{% endfor %}
FROM cells
WHERE cell IS NOT NULL
GROUP BY _metric, _place
ORDER BY _place, _metric
