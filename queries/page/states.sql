-- How each state of each chain went.
{% import "queries/macros/states.sql" as m %}
SELECT
  r.instance_id, r.state, r.tests_from AS change, coalesce(r.state_status, r.status) AS status,
  left(coalesce(r.detail, r.reason), 500) AS detail, o.passed, o.tests
FROM state_runs r
LEFT JOIN (
  SELECT instance_id, state, tests_from, count(*) FILTER (WHERE outcome = 'passed') AS passed, count(*) AS tests
  FROM test_outcomes WHERE attempt = 1 GROUP BY 1, 2, 3
) o ON o.instance_id = r.instance_id AND o.state = r.state AND o.tests_from = r.tests_from
WHERE r.used AND r.attempt_number = 1
ORDER BY r.instance_id, {{ m.place_of("r.state") }}, r.state, change
