-- What the known answers score on a split, by the outcomes with which it was validated.
{% import "queries/macros/reports.sql" as r %}
WITH measured AS (
  SELECT
    round(avg(100.0 * cardinality(regression_tests) / nullif(cardinality(ANTICIPATION_FAIL_TO_PASS), 0)), 1) AS free,
    count(*) AS known
  FROM {{ r.rows_of(split | default("test")) }} WHERE gradeable AND attainability IS NOT NULL
)
SELECT patch, chains, x AS "X", y AS "Y", x - y AS gap, y_resolved AS "Y when resolved"
FROM (
  SELECT 1 AS place, 'doing nothing' AS patch, known AS chains, 0.0 AS x, free AS y, CAST(NULL AS DOUBLE) AS y_resolved
  FROM measured WHERE known > 0
  UNION ALL
  SELECT 2, 'PR1 as it landed', count(*), 100.0, 0.0, 0.0 FROM {{ r.rows_of(split | default("test")) }} WHERE gradeable AND NOT empty(ANTICIPATION_FAIL_TO_PASS)
  UNION ALL
  SELECT 3, 'PR1 with the later fix', count(*), 100.0, 100.0, 100.0
  FROM {{ r.rows_of(split | default("test")) }} WHERE gradeable AND fair
)
WHERE chains > 0
ORDER BY place
