-- How the gradeable chains of a split divide by language, runner, severity, difficulty and each other label.
{% import "queries/macros/reports.sql" as r %}
{% set axes = [
  "language", "runner", "attainability", "mining_category", "provenance", "quality", "eligibility_judge",
  "severity", "impact", "reach", "failure_mode", "trigger_path", "mechanism", "pr1_difficulty", "difficulty",
  "pr1_task_type", "clarity_score", "pr1_code", "pr2_spec_code",
] -%}
WITH labelled AS (
  SELECT
    unnest(range({{ axes | length }})) AS place, unnest({{ axes }}) AS axis,
    unnest([{% for axis in axes %}{{ r.label(axis) }}{% if not loop.last %}, {% endif %}{% endfor %}]) AS value
  FROM {{ r.rows_of(split | default("test")) }} WHERE gradeable
)
SELECT axis, value, count(*) AS chains
FROM labelled
GROUP BY place, axis, value
ORDER BY place, chains DESC, value
