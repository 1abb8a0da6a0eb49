-- The outcome of every test that a score counts. Ids match exactly. A state that did not run to
-- its end passes nothing.
WITH listed AS (
    SELECT request, 'own' AS state, 'x' AS counts_for, 'FAIL_TO_PASS' AS test_set, unnest(x_tests) AS test_id
    FROM eval_tasks
    UNION
    SELECT request, 'held_out', 'y',
           CASE WHEN start = 'pr2_base' THEN 'PR2_FAIL_TO_PASS' ELSE 'ANTICIPATION_FAIL_TO_PASS' END,
           unnest(y_tests)
    FROM eval_tasks
    UNION
    SELECT request, CASE WHEN start = 'pr2_base' THEN 'held_out' ELSE 'own' END, 'resolved',
           CASE WHEN start = 'pr2_base' THEN 'PR2_PASS_TO_PASS' ELSE 'PASS_TO_PASS' END,
           unnest(kept_tests)
    FROM eval_tasks
),
reported AS (
    SELECT request, state, test['test_id'] AS test_id, test['outcome'] AS outcome, test['message'] AS message
    FROM (SELECT request, state, unnest(tests) AS test FROM eval_states WHERE state_status = 'ran')
)
SELECT p.request, p.run, p.instance_id, p.attempt, l.test_set, l.counts_for, l.test_id,
       coalesce(r.outcome, CASE WHEN s.state_status = 'ran' THEN 'not_collected' ELSE 'not_run' END) AS outcome,
       nullif(r.message, '') AS message, coalesce(array_has(s.doubtful_tests, l.test_id), false) AS in_doubt, s.log
FROM listed AS l
JOIN eval_predictions AS p ON p.request = l.request
LEFT JOIN eval_states AS s ON s.request = l.request AND s.state = l.state
LEFT JOIN reported AS r ON r.request = l.request AND r.state = l.state AND r.test_id = l.test_id
WHERE l.test_id IS NOT NULL
ORDER BY p.request, l.test_set, l.test_id
