-- Every run of a state. Those in the overlay form that was not taken are not `used`.
{% import "queries/macros/states.sql" as m %}
SELECT r.*, coalesce(r.form = f.overlay_form, true) AS used
FROM {{ m.all_of([
  "pr1_runs", "pr1_own_runs", "pr2_runs", "pr2_own_runs",
  "held_out_runs", "transplant_runs", "second_try_runs", "closing_runs",
]) }} r
LEFT JOIN overlay_forms f ON f.instance_id = r.instance_id
ORDER BY r.instance_id, r.state, r.tests_from, r.form, r.attempt_number, r.state_status
