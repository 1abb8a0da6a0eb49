{# Scores with 95% intervals. Each macro gives one SELECT over `relation`, a table or CTE with the
   columns of `results`, for each group of the columns `by`. An instance counts once, with the mean
   of its attempts. docs/scores.md defines the metrics. #}

{% import "queries/macros/intervals.sql" as i %}
{% import "queries/macros/reports.sql" as stored %}

{# Each metric's value and weight for one instance, and the least that its mean can be. #}
{% set METRICS = [
    {"name": "x", "value": "x"},
    {"name": "y", "value": "y"},
    {"name": "gap", "value": "gap", "lowest": -100},
    {"name": "do_nothing_y", "value": "do_nothing_y"},
    {"name": "y_resolved", "value": "y_resolved", "weight": "resolved"},
    {"name": "resolved", "value": "resolved"},
    {"name": "anticipated", "value": "anticipated"},
    {"name": "recall", "value": "recall", "of_recall": true},
    {"name": "x_no_recall", "value": "x_no_recall", "of_recall": true},
    {"name": "y_no_recall", "value": "y_no_recall", "of_recall": true},
    {"name": "gap_no_recall", "value": "gap_no_recall", "lowest": -100, "of_recall": true},
    {"name": "anticipated_no_recall", "value": "anticipated_no_recall", "of_recall": true},
    {"name": "y_attainable", "value": "y_attainable"},
    {"name": "pooled_x", "value": "x", "weight": "x_total"},
    {"name": "pooled_y", "value": "y", "weight": "y_total"},
    {"name": "pooled_gap", "value": "pooled_gap", "lowest": -100},
    {"name": "oracle_y", "value": "oracle_y"},
] %}

{# A row for each group and metric: by..., metric, place, value, low, high, instances, tasks, faults. #}
{% macro scores(relation, by, metrics=none) %}
{% set names = metrics or METRICS | map(attribute="name") | list %}
{% set chosen = METRICS | selectattr("name", "in", names) | list %}
{% set asks_recall = chosen | selectattr("of_recall", "defined") | list %}
WITH per_instance AS (
    SELECT {% for column in by %}r.{{ column | identifier }}, {% endfor %}
           min(r.pr1) AS pr1, count(*) - count(coalesce(r.x, r.y)) AS faults,
           avg(r.x) AS x, avg(r.y) AS y, avg(r.gap) AS gap, avg(r.y_attainable) AS y_attainable,
           avg(100.0 * CAST(r.resolved AS INT)) AS resolved,
           avg(100.0 * CAST(r.anticipated AS INT)) AS anticipated,
           avg(CASE WHEN r.resolved THEN r.y END) AS y_resolved,
           avg(r.x_total) AS x_total, avg(r.y_total) AS y_total,
           {% if "oracle_y" in names %}avg(CASE WHEN r.x IS NOT NULL THEN oracle_y END) AS oracle_y,{% endif %}
           {% if asks_recall %}
           avg(100.0 * CAST(cardinality(r.recalled_names) > 0 AS INT)) AS recall,
           {% for name in ["x", "y", "gap"] %}avg(CASE WHEN shows_no_recall THEN r.{{ name | safe }} END) AS {{ name | safe }}_no_recall, {% endfor %}
           avg(CASE WHEN shows_no_recall THEN 100.0 * CAST(r.anticipated AS INT) END) AS anticipated_no_recall,
           {% endif %}
           avg(r.y_do_nothing) AS do_nothing_y
    FROM {% if asks_recall %}(
        -- A result with no patch to read stays in, so that only recall sets the two scores apart.
        SELECT *, coalesce(cardinality(recalled_names) = 0, status NOT IN ('graded', 'empty') AND count(recalled_names) OVER (PARTITION BY run) > 0)
            AS shows_no_recall
        FROM {{ stored.results(relation) }}
    ){% else %}{{ relation | identifier }}{% endif %} AS r
    {% if "oracle_y" in names %}
    -- What the same model reaches on the same tests when it is told the edge case.
    LEFT JOIN (
        SELECT blind.run AS oracle_run, blind.instance_id AS oracle_id, avg(told.y_held_out) AS oracle_y
        FROM (SELECT DISTINCT run, model, instance_id, coalesce(instance_hash, '') AS version FROM {{ stored.results() }}) AS blind
        JOIN {{ stored.results() }} AS told
          ON told.model = blind.model AND told.instance_id = blind.instance_id AND coalesce(told.instance_hash, '') = version
        WHERE told.mode = 'direct' GROUP BY 1, 2
    ) AS oracle ON oracle_run = r.run AND oracle_id = r.instance_id
    {% endif %}
    GROUP BY {% for column in by if column != "instance_id" %}r.{{ column | identifier }}, {% endfor %}r.instance_id
),
{% if "pooled_gap" in names %}
{% set group %}(PARTITION BY {{ i.leading(by) }} x IS NULL){% endset %}
pools AS (
    SELECT *, avg(x_total) OVER {{ group }} AS x_size, avg(y_total) OVER {{ group }} AS y_size,
           sum(x * x_total) OVER {{ group }} / sum(x_total) OVER {{ group }} AS x_pool,
           sum(y * y_total) OVER {{ group }} / sum(y_total) OVER {{ group }} AS y_pool
    FROM per_instance
),
linearised AS (
    -- A difference of two ratios, as values that have its mean and its variance.
    SELECT *, x_pool + (x - x_pool) * x_total / x_size
            - y_pool - (y - y_pool) * y_total / y_size AS pooled_gap
    FROM pools
),
{% endif %}
observations AS (
    SELECT {{ i.leading(by) }} metric, place, lowest, pr1, faults,
           CASE metric {% for m in chosen %}WHEN {{ m.name }} THEN {{ m.value | identifier }} {% endfor %}END AS value,
           CASE metric {% for m in chosen %}WHEN {{ m.name }} THEN {{ m.weight | default("1.0") | safe }} {% endfor %}END AS weight
    FROM (
        -- A CROSS JOIN with the metrics can make a batch of each row, which is many times slower.
        SELECT *, unnest({{ chosen | map(attribute="name") | list }}) AS metric,
               unnest(range(1, {{ chosen | length + 1 }})) AS place,
               unnest([{% for m in chosen %}{{ m.lowest | default(0) }}{% if not loop.last %}, {% endif %}{% endfor %}]) AS lowest
        FROM {% if "pooled_gap" in names %}linearised{% else %}per_instance{% endif %}
    )
),
{{ i.intervals(by + ["metric", "place"]) }}
SELECT * FROM intervals
{% endmacro %}

{# The chance that at least one of k attempts succeeds, for every k up to the number of attempts:
   by..., metric (resolved, anticipated), k, value, low, high, instances, tasks. #}
{% macro pass_at_k(relation, by) %}
{% set instance %}PARTITION BY {{ i.leading(by) }} metric, instance_id{% endset %}
WITH draws AS (
    SELECT {{ i.leading(by) }} metric, instance_id, pr1,
           row_number() OVER ({{ instance }} ORDER BY attempt) AS k,
           count(CASE metric WHEN 'resolved' THEN resolved ELSE anticipated END) OVER ({{ instance }}) AS attempts,
           sum(CAST(NOT CASE metric WHEN 'resolved' THEN resolved ELSE anticipated END AS INT))
               OVER ({{ instance }}) AS failures
    FROM {{ relation | identifier }}
    CROSS JOIN (VALUES ('resolved'), ('anticipated')) AS metrics (metric)
),
steps AS (
    -- The chance that the kth draw, without replacement, fails like all before it. An instance
    -- that lost attempts to faults stays in at every k, with the attempts that it has.
    SELECT {{ i.leading(by) }} metric, instance_id, pr1, CAST(k AS BIGINT) AS k,
           CASE WHEN k > attempts THEN 1.0 ELSE greatest(
               (failures - CAST(k AS DOUBLE) + 1.0) / (attempts - CAST(k AS DOUBLE) + 1.0), 1e-300
           ) END AS fails
    FROM draws
    WHERE attempts > 0
),
observations AS (
    SELECT {{ i.leading(by) }} metric, k, pr1, 0 AS lowest, 1.0 AS weight, 0 AS faults,
           100.0 * (1.0 - exp(sum(ln(fails)) OVER ({{ instance }} ORDER BY k))) AS value
    FROM steps
),
{{ i.intervals(by + ["metric", "k"]) }}
SELECT * EXCLUDE (faults) FROM intervals
{% endmacro %}

{# Run `b` less run `a` on the instances that both have scored: metric, place, a, b, difference,
   low, high, instances, tasks, and `unpaired`, the instances that only one has scored or that changed
   between them. #}
{% macro paired(relation, a, b) %}
WITH long AS (
    SELECT run, instance_id, pr1, metric, place, coalesce(instance_hash, '') AS version,
           CASE metric WHEN 'x' THEN x WHEN 'y' THEN y WHEN 'gap' THEN gap
                       WHEN 'resolved' THEN 100.0 * CAST(resolved AS INT)
                       WHEN 'anticipated' THEN 100.0 * CAST(anticipated AS INT)
                       ELSE y_attainable END AS score
    FROM (SELECT * FROM {{ relation | identifier }} UNION ALL BY NAME SELECT '' AS instance_hash WHERE false)
    CROSS JOIN (
        VALUES ('x', 1), ('y', 2), ('gap', 3), ('resolved', 4), ('anticipated', 5), ('y_attainable', 6)
    ) AS metrics (metric, place)
    WHERE run IN ({{ a }}, {{ b }})
),
pairs AS (
    SELECT metric, place, min(pr1) AS pr1,
           avg(CASE WHEN run = {{ a }} THEN score END) AS of_a,
           CASE WHEN min(version) = max(version) THEN avg(CASE WHEN run = {{ b }} THEN score END) END AS of_b
    FROM long
    GROUP BY metric, place, instance_id
),
scaled AS (
    -- Two gaps can differ by up to 200; such differences are halved to fit the scale.
    SELECT *, CASE WHEN max(abs(of_b - of_a)) OVER (PARTITION BY metric) > 100 THEN 2 ELSE 1 END AS scale,
           avg(CASE WHEN of_b IS NOT NULL THEN of_a END) OVER (PARTITION BY metric) AS a,
           avg(CASE WHEN of_a IS NOT NULL THEN of_b END) OVER (PARTITION BY metric) AS b
    FROM pairs
),
observations AS (
    SELECT metric, place, scale, a, b, pr1, (of_b - of_a) / scale AS value, 1.0 AS weight, -100 AS lowest,
           CAST((of_a IS NULL) <> (of_b IS NULL) AS INT) AS faults
    FROM scaled
),
{{ i.intervals(["metric", "place", "scale", "a", "b"]) }}
SELECT metric, place, a, b, value * scale AS difference, low * scale AS low,
       high * scale AS high, instances, tasks, faults AS unpaired
FROM intervals
{% endmacro %}

{# How many of each run's chains a model trained up to the day `cutoff` may have seen: run, metric, chains, instances, tasks.
   A change is public once it is opened. #}
{% macro dated(relation, cutoff) %}
SELECT run, unnest(['pr1_before', 'pr2_before', 'undated']) AS metric, unnest([pr1_before, pr2_before, undated]) AS chains, instances, tasks
FROM (
    SELECT run, count(*) AS instances, count(DISTINCT pr1) AS tasks, count(*) - count(pr1_public) AS undated,
           count(*) FILTER (WHERE pr1_public < CAST({{ cutoff }} AS TIMESTAMP)) AS pr1_before,
           count(*) FILTER (WHERE pr2_public < CAST({{ cutoff }} AS TIMESTAMP)) AS pr2_before
    FROM (
        SELECT DISTINCT run, instance_id, pr1,
               coalesce(pr1_opened_at, created_at) AS pr1_public, coalesce(pr2_opened_at, pr2_created_at) AS pr2_public
        FROM {{ stored.results(relation) }}
    )
    GROUP BY run
)
{% endmacro %}

{# `column` as text with one decimal. #}
{% macro decimal(column) %}CAST(CAST({{ column | identifier }} AS DECIMAL(9, 1)) AS VARCHAR){% endmacro %}

{# `12.3 [4.5, 30.1]`; null where the value is. #}
{% macro shown(value="value") -%}
({{ decimal(value) }} || ' [' || {{ decimal("low") }} || ', ' || {{ decimal("high") }} || ']')
{%- endmacro %}
