-- X, Y and the gap in each stratum, with counts and 95% intervals. `by` names one way to stratify, `run` one run, and `split` the instances.
{% import "queries/macros/scores.sql" as s %}
{% import "queries/macros/reports.sql" as r %}
{% set strata = [
  ["repo", "i.repo"],
  ["language", "language"],
  ["severity", "severity"],
  ["failure_mode", "failure_mode"],
  ["difficulty", "difficulty"],
  ["pr1_difficulty", "pr1_difficulty"],
  ["task_type", "pr1_task_type"],
  ["miner", "mining_category"],
  ["time_between", "CASE WHEN gap_days < 7 THEN '(1) under a week' WHEN gap_days < 30 THEN '(2) under a month'
     WHEN gap_days < 365 THEN '(3) under a year' WHEN gap_days >= 365 THEN '(4) a year or more' END"],
  ["attainability", "attainability"],
  ["created", "CAST(date_part('year', i.created_at) AS BIGINT)"],
] -%}
{# `cutoff` is the day on which a model's training data ends. A change is public once it is opened. -#}
{% set sides %}CASE WHEN coalesce(i.pr2_opened_at, i.pr2_created_at) < CAST({{ (cutoff | default("")) | string }} AS DATE) THEN 'both before'
  WHEN coalesce(i.pr1_opened_at, i.created_at) >= CAST({{ (cutoff | default("")) | string }} AS DATE) THEN 'both after'
  WHEN i.created_at IS NOT NULL AND i.pr2_created_at IS NOT NULL THEN 'only PR2 after' END{% endset -%}
{% set strata = strata + [["cutoff", sides]] if cutoff | default("") else strata -%}
{% set wanted = by | default("") -%}
{# Any other `by` is a column of `instances`. -#}
{% set chosen = (strata | selectattr(0, "eq", wanted) | list or [[wanted, ("i." | safe) ~ (wanted | identifier)]]) if wanted else strata -%}
{% set metrics = ["x", "y", "gap"] -%}
WITH stratified AS (
  SELECT
    results.*, unnest(range({{ chosen | length }})) AS position, unnest({{ chosen | map("first") | list }}) AS stratum,
    unnest([{% for name, level in chosen %}{{ r.label(level) }}{% if not loop.last %}, {% endif %}{% endfor %}]) AS level
  FROM {{ r.results_on(split | default(none)) }} results LEFT JOIN instances i ON i.instance_id = results.instance_id
  WHERE mode = 'anticipate'{% if run | default("") %} AND run = {{ run | string }}{% endif %}
)
SELECT run, stratum, level, {{ r.side_by_side(metrics) }}
FROM ({{ s.scores("stratified", ["run", "position", "stratum", "level"], metrics) }})
GROUP BY run, position, stratum, level
ORDER BY run, position, level
