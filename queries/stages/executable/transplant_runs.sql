-- Whether PR2's fix alone makes PR1's code pass the tests that it fails.
{% import "queries/macros/states.sql" as m %}
WITH wanted AS (
  SELECT *, 'transplant' AS state FROM pr1_sets
  WHERE instance_id IN (SELECT instance_id FROM {{ m.trials("held_out_runs") }} WHERE held_out > 0)
)
{{ m.jobs() }}
