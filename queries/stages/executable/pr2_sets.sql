-- Each chain with both changes' sets, before any test is found flaky.
{% import "queries/macros/states.sql" as m %}
{% import "queries/macros/repairs.sql" as repairs %}
SELECT *, reaches_pr2 AND {{ m.alive(["PR2_FAIL_TO_PASS"], true) }} AS reaches_held_out
FROM (
  SELECT
    c.* EXCLUDE (failure, detail),
    CASE WHEN e.status = 'done' THEN e.environment END AS pr2_environment,
    {{ m.or_empty("s.fail_to_pass") }} AS PR2_FAIL_TO_PASS,
    {{ m.or_empty("s.pass_to_pass") }} AS PR2_PASS_TO_PASS,
    coalesce(c.failure, CASE WHEN e.status <> 'done' THEN 'env_failed_pr2' END, s.failure) AS failure,
    coalesce(c.detail, e.reason, s.detail) AS detail
  FROM pr2_choices c
  LEFT JOIN {{ repairs.environments("pr2") }} e ON e.instance_id = c.instance_id
  LEFT JOIN {{ m.change_sets("pr2") }} s ON s.instance_id = c.instance_id
)
ORDER BY instance_id
