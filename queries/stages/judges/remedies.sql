-- The remedies that leave a task, with the counted tests that each takes out.
WITH counted AS (
  SELECT instance_id, 'FAIL_TO_PASS' AS test_set, unnest(FAIL_TO_PASS) AS test_id
  FROM fair_sets WHERE instance_id IN (SELECT instance_id FROM remedy)
  UNION ALL
  SELECT instance_id, 'ANTICIPATION_FAIL_TO_PASS', unnest(ANTICIPATION_FAIL_TO_PASS)
  FROM fair_sets WHERE instance_id IN (SELECT instance_id FROM remedy)
),
named AS (
  SELECT instance_id, trim(named['test_id']) AS name FROM (SELECT instance_id, unnest(unfair_tests) AS named FROM remedy)
),
-- A name stands for its cases too. A Go test fails with any of its subtests, so it leaves with them.
marked AS (
  SELECT
    c.instance_id, c.test_set, c.test_id,
    coalesce(bool_or(
      c.test_id = n.name OR starts_with(c.test_id, n.name || '[') OR starts_with(c.test_id, n.name || '/')
        OR starts_with(n.name, c.test_id || '/')
    ), false) AS is_unfair
  FROM counted c LEFT JOIN named n ON n.instance_id = c.instance_id
  GROUP BY c.instance_id, c.test_set, c.test_id
),
trimmed AS (
  SELECT
    instance_id,
    array_agg(test_id ORDER BY test_id) FILTER (WHERE is_unfair) AS unfair_tests,
    array_agg(named_struct('test_id', test_id, 'test_set', test_set, 'reason', 'judged_unfair') ORDER BY test_set, test_id)
      FILTER (WHERE is_unfair) AS removed_tests
  FROM marked
  GROUP BY instance_id
  HAVING bool_or(test_set = 'ANTICIPATION_FAIL_TO_PASS' AND NOT is_unfair)
    AND bool_or(test_set = 'FAIL_TO_PASS' AND NOT is_unfair)
    AND avg(CAST(NOT is_unfair AS INT)) FILTER (WHERE test_set = 'FAIL_TO_PASS') >= {{ least_share_of_x }}
),
quoted AS (
  SELECT instance_id, array_agg(passage['words'] ORDER BY passage['words']) AS passages
  FROM (SELECT instance_id, unnest(passages) AS passage FROM remedy)
  GROUP BY instance_id
)
SELECT t.*, q.passages
FROM trimmed t LEFT JOIN quoted q ON q.instance_id = t.instance_id
WHERE t.unfair_tests IS NOT NULL OR q.passages IS NOT NULL
ORDER BY t.instance_id
