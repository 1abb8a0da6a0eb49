-- `transplant` is run with each change's tests, which `tests_from` tells apart.
{% import "queries/macros/states.sql" as m %}
SELECT
  instance_id, state, tests_from, attempt_number AS attempt, form AS overlay_form,
  test_id, file, outcome, message
FROM {{ m.outcomes("(SELECT * FROM state_runs WHERE used)") }}
ORDER BY instance_id, state, tests_from, attempt, test_id
