-- Each chain with PR2's sets, before any test is found flaky.
{% import "queries/macros/states.sql" as m %}
{% import "queries/macros/repairs.sql" as repairs %}
SELECT *, {{ m.alive(["PR2_FAIL_TO_PASS"], stop_early) }} AS reaches_pr1
FROM (
  SELECT
    c.* EXCLUDE (failure, detail),
    CASE WHEN e.status = 'done' THEN e.environment END AS pr2_environment,
    {{ m.or_empty("r.test_files, d.test_files") }} AS anticipation_test_files,
    r.selected_tests AS pr2_selected_tests, r.selected_for_mended AS anticipation_selected_tests, r.attempts AS pr2_attempts,
    {{ m.or_empty("s.fail_to_pass") }} AS PR2_FAIL_TO_PASS,
    {{ m.or_empty("s.pass_to_pass") }} AS PR2_PASS_TO_PASS, s.hanging AS hanging_tests,
    {{ m.failure_and_detail("pr2") }}
  FROM prepared c {{ m.with_change("pr2", repairs.environments("pr2")) }}
)
ORDER BY instance_id
