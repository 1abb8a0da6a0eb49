-- How many chains a split has, and how many of them are of each kind that the dataset card counts.
{% import "queries/macros/reports.sql" as r %}
{% set figures = [
  ["chains", "count(*)"],
  ["gradeable", "count(*) FILTER (WHERE gradeable)"],
  ["excluded", "count(*) FILTER (WHERE excluded)"],
  ["repositories", "count(DISTINCT repo)"],
  ["distinct PR1s", "count(DISTINCT repo || '@' || coalesce(pr1_head_sha, base_commit))"],
  ["proven attainable", "count(*) FILTER (WHERE gradeable AND attainability = 'proven')"],
  ["fair by their tests", "count(*) FILTER (WHERE gradeable AND fair)"],
  ["of these, with unfair tests removed", "count(*) FILTER (WHERE gradeable AND fair AND NOT empty(removed_tests))"],
  ["judged by rules alone", "count(*) FILTER (WHERE eligibility_judge = 'rules')"],
  ["eval_ready", "count(*) FILTER (WHERE eval_ready)"],
  ["repositories with an eval_ready chain", "count(DISTINCT CASE WHEN eval_ready THEN repo END)"],
  ["PR1 statement repaired", "count(*) FILTER (WHERE pr1_spec_repaired)"],
  ["PR2 statement repaired", "count(*) FILTER (WHERE pr2_spec_repaired)"],
  ["found through an advisory", "count(*) FILTER (WHERE mining_category = 'advisory')"],
  ["judged a security matter", "count(*) FILTER (WHERE security)"],
  ["both of these", "count(*) FILTER (WHERE security AND mining_category = 'advisory')"],
  ["reused from an earlier split", "count(*) FILTER (WHERE provenance LIKE 'reused%')"],
  ["distinct images", "count(DISTINCT docker_image)"],
] -%}
WITH counted AS (
  SELECT [{% for name, count in figures %}{{ count | safe }}{% if not loop.last %}, {% endif %}{% endfor %}] AS counts
  FROM {{ r.rows_of(split | default("test")) }}
)
SELECT unnest({{ figures | map("first") | list }}) AS figure, unnest(counts) AS n FROM counted
