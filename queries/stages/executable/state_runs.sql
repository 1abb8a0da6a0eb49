-- Every run of a state. Not `used` are those in the overlay form that was not taken, and the merges
-- whose place a port took.
{% import "queries/macros/states.sql" as m %}
SELECT
  r.* EXCLUDE (is_merge),
  coalesce(r.form = f.overlay_form, true) AND NOT (is_merge AND f.ported_patch IS NOT NULL) AS used
FROM (
  SELECT *, false AS is_merge FROM {{ m.all_of([
    "pr1_states", "pr2_states", "held_out_runs", "second_try_runs", "closing_runs",
  ]) }}
  UNION ALL
  SELECT *, true AS is_merge FROM transplant_runs
) r
LEFT JOIN overlay_forms f ON f.instance_id = r.instance_id
ORDER BY r.instance_id, r.state, r.tests_from, r.form, r.attempt_number, used
