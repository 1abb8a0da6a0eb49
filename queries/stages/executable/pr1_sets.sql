-- Each chain with both changes' sets, before any test is found flaky.
{% import "queries/macros/states.sql" as m %}
{% import "queries/macros/repairs.sql" as repairs %}
SELECT *, NOT empty(PR2_FAIL_TO_PASS) AND {{ m.alive(["FAIL_TO_PASS", "PASS_TO_PASS"], stop_early) }} AS reaches_held_out
FROM (
  SELECT
    c.* EXCLUDE (failure, detail),
    CASE WHEN e.status = 'done' THEN e.environment END AS pr1_environment, e.install_cmd,
    {{ m.or_empty("r.test_files, d.test_files") }} AS pr1_test_files,
    r.selected_tests AS pr1_selected_tests, r.attempts AS pr1_attempts,
    {{ m.or_empty("s.fail_to_pass") }} AS FAIL_TO_PASS,
    {{ m.or_empty("s.pass_to_pass") }} AS PASS_TO_PASS,
    {{ m.failure_and_detail("pr1") }}
  FROM pr2_sets c {{ m.with_change("pr1", repairs.environments("pr1")) }}
)
ORDER BY instance_id
