-- One row per test, state and attempt. `transplant` runs with each change's tests; of a test that
-- both have, this shows PR2's version.
{% import "queries/macros/states.sql" as m %}
SELECT
  instance_id, state, tests_from, attempt_number AS attempt, form AS overlay_form,
  test_id, file, outcome, message
FROM {{ m.outcomes("(SELECT * FROM state_runs WHERE used)") }}
QUALIFY row_number() OVER (PARTITION BY instance_id, state, attempt_number, test_id ORDER BY tests_from DESC) = 1
ORDER BY instance_id, state, attempt, test_id
