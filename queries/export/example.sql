-- The row that the card shows: a short one, with a case that doing nothing does not get right.
SELECT instance_id, repo, problem_statement, pr2_problem_statement,
       FAIL_TO_PASS[1] AS x_test, ANTICIPATION_FAIL_TO_PASS[1] AS y_test
FROM instances
WHERE gradeable AND NOT empty(splits)
ORDER BY pr2_problem_statement IS NULL, NOT empty(regression_tests), abs(length(problem_statement) - 300), instance_id
LIMIT 1
