-- How many chains a split has, and how many of them are of each kind that the dataset card counts. A figure that
-- has a third entry is left out if it is 0 because that expression has no value in any row: nothing was judged.
{% import "queries/macros/reports.sql" as r %}
{% set figures = [
  ["chains", "count(*)"],
  ["gradeable", "count(*) FILTER (WHERE gradeable)"],
  ["excluded", "count(*) FILTER (WHERE excluded)"],
  ["repositories", "count(DISTINCT repo)"],
  ["distinct PR1s", "count(DISTINCT repo || '@' || coalesce(pr1_head_sha, base_commit))"],
  ["proven attainable", "count(*) FILTER (WHERE gradeable AND attainability = 'proven')", "attainability"],
  ["fair by their tests", "count(*) FILTER (WHERE gradeable AND fair)", "nullif(unfair_reason, 'fairness_unchecked')"],
  ["of these, with unfair tests removed", "count(*) FILTER (WHERE gradeable AND fair AND NOT empty(removed_tests))", "nullif(fair, false)"],
  ["with weak held-out tests", "count(*) FILTER (WHERE gradeable AND weak_held_out)", "weak_held_out"],
  ["witnessed", "count(*) FILTER (WHERE gradeable AND witnessed)", "witnessed"],
  ["witnessed, and missed by a blind attempt", "count(*) FILTER (WHERE gradeable AND witnessed AND miss_rate > 0)", "miss_rate"],
  ["failed even when told", "count(*) FILTER (WHERE gradeable AND fails_when_told)", "fails_when_told"],
  ["judged by rules alone", "count(*) FILTER (WHERE eligibility_judge = 'rules')", "eligibility_judge"],
  ["eval_ready", "count(*) FILTER (WHERE eval_ready)", "eval_ready"],
  ["repositories with an eval_ready chain", "count(DISTINCT CASE WHEN eval_ready THEN repo END)", "eval_ready"],
  ["PR1 statement repaired", "count(*) FILTER (WHERE pr1_spec_repaired)", "pr1_code"],
  ["PR2 statement repaired", "count(*) FILTER (WHERE pr2_spec_repaired)", "pr2_spec_code"],
  ["found through an advisory", "count(*) FILTER (WHERE mining_category = 'advisory')", "mining_category"],
  ["judged a security matter", "count(*) FILTER (WHERE security)", "security"],
  ["both of these", "count(*) FILTER (WHERE security AND mining_category = 'advisory')", "security"],
  ["reused from an earlier split", "count(*) FILTER (WHERE provenance LIKE 'reused%')"],
  ["distinct images", "count(DISTINCT docker_image)", "docker_image"],
] -%}
WITH counted AS (
  SELECT [{% for figure in figures %}
    {% if figure | length > 2 %}CASE WHEN count({{ figure[2] | safe }}) + {{ figure[1] | safe }} > 0 THEN {{ figure[1] | safe }} END{% else %}{{ figure[1] | safe }}{% endif %}
    {%- if not loop.last %}, {% endif %}{% endfor %}] AS counts
  FROM {{ r.rows_of(split | default("test")) }}
)
SELECT * FROM (SELECT unnest({{ figures | map("first") | list }}) AS figure, unnest(counts) AS n FROM counted) WHERE n IS NOT NULL
