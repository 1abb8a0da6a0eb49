-- The chains of each repository in a split, with its licence.
{% import "queries/macros/reports.sql" as r %}
SELECT
  repo, count(*) AS chains,
  count(*) FILTER (WHERE gradeable) AS gradeable,
  count(*) FILTER (WHERE eval_ready) AS eval_ready,
  coalesce(max(license), 'unknown') AS license
FROM {{ r.rows_of(split | default("test")) }}
GROUP BY repo
ORDER BY chains DESC, repo
