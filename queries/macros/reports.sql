{# Shared by queries/reports. #}

{# `instances` and `results`, with the columns that they lack in a store of format 1. #}
{% macro instances() -%}
(
  SELECT * FROM instances UNION ALL BY NAME
  SELECT true AS fair, '' AS unfair_reason, '' AS reworded_patch, 0 AS test_timeout, 0 AS timeout, 0 AS memory_mb,
    [''] AS pr1_selected_tests, [''] AS pr2_selected_tests, [''] AS anticipation_selected_tests,
    [named_struct('test_id', '', 'test_set', '', 'reason', '')] AS removed_tests,
    true AS witnessed, true AS fails_when_told, 0.0 AS miss_rate, true AS weak_held_out
  WHERE false
)
{%- endmacro %}

{% macro results(relation="results") -%}
(
  SELECT * FROM {{ relation | identifier }} UNION ALL BY NAME
  SELECT '' AS instance_hash, '' AS status, [''] AS recalled_names, true AS copies_humans
    {%- for time in ["created_at", "pr2_created_at", "pr1_opened_at", "pr2_opened_at"] %},
    arrow_cast(NULL, 'Timestamp(Microsecond, Some("UTC"))') AS {{ time | identifier }}
    {%- endfor %}
  WHERE false
)
{%- endmacro %}

{# The rows of `instances` that an export puts in `split`: test or verified; `exported` is both, and `all` is every row. #}
{% macro rows_of(split) -%}
(SELECT * FROM {{ instances() }} WHERE
{%- if split == "all" %} true
{%- elif split == "exported" %} NOT empty(splits)
{%- elif split in ["test", "verified"] %} array_has(splits, {{ split }})
{%- else %} CAST({{ "split is test, verified, exported or all, not " ~ split }} AS BOOLEAN)
{%- endif %})
{%- endmacro %}

{# `results`, or with a `split` those that were graded on its instances as they now are. #}
{% macro results_on(split) -%}
{% import "queries/macros/instances.sql" as instance -%}
{% if split -%}
(SELECT graded.* FROM {{ results() }} graded
  JOIN (SELECT instance_id AS present_id, {{ instance.hash() }} AS present_hash FROM {{ rows_of(split) }})
    ON present_id = graded.instance_id AND present_hash = graded.instance_hash)
{%- else %}(SELECT * FROM results){% endif %}
{%- endmacro %}

{# `column` as a label, with a word for null. #}
{% macro label(column) -%}
coalesce(CAST({{ column | safe }} AS VARCHAR), 'unlabelled')
{%- endmacro %}

{# Aggregates that turn the rows of the macro `scores` into counts, and three columns for each metric. #}
{% macro side_by_side(metrics) -%}
max(instances) AS instances, max(tasks) AS tasks, max(faults) AS faults
{%- for metric in metrics %}{% for column, suffix in [["value", ""], ["low", "_low"], ["high", "_high"]] %},
round(max(CASE WHEN metric = {{ metric }} THEN {{ column | safe }} END), 1) AS {{ (metric ~ suffix) | identifier }}
{%- endfor %}{% endfor %}
{%- endmacro %}
