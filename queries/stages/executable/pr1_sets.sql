-- Each chain with PR1's sets, before any test is found flaky.
{% import "queries/macros/states.sql" as m %}
SELECT *, {{ m.alive(["FAIL_TO_PASS", "PASS_TO_PASS"], stop_early) }} AS reaches_pr2
FROM (
  SELECT
    c.* EXCLUDE (failure, detail),
    {{ m.or_empty("s.fail_to_pass") }} AS FAIL_TO_PASS,
    {{ m.or_empty("s.pass_to_pass") }} AS PASS_TO_PASS,
    coalesce(c.failure, s.failure) AS failure,
    coalesce(c.detail, s.detail) AS detail
  FROM pr1_choices c LEFT JOIN {{ m.change_sets("pr1") }} s ON s.instance_id = c.instance_id
)
ORDER BY instance_id
