-- Each run that `test_change` made for `pr`, in the columns of `run_tests`.
{% import "queries/macros/states.sql" as m %}
{{ m.runs_of(pr ~ "_runs", pr) }}
ORDER BY instance_id, state, attempt_number
