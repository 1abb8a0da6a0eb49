-- The chains of each repository in a split, with its licence. `eval_ready` is null where none was judged.
{% import "queries/macros/reports.sql" as r %}
SELECT
  repo, count(*) AS chains,
  count(*) FILTER (WHERE gradeable) AS gradeable,
  CASE WHEN count(eval_ready) > 0 THEN count(*) FILTER (WHERE eval_ready) END AS eval_ready,
  coalesce(max(license), 'unknown') AS license
FROM {{ r.rows_of(split | default("test")) }}
GROUP BY repo
ORDER BY chains DESC, repo
