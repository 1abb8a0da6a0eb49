-- Each run's scores on each chain, over its attempts.
SELECT
  instance_id, run, string_agg(DISTINCT status, ', ' ORDER BY status) AS status,
  round(avg(x), 1) AS x, round(avg(y), 1) AS y, round(avg(gap), 1) AS gap
FROM results
GROUP BY instance_id, run
ORDER BY instance_id, run
