-- PR2's tests on PR1's code.
{% import "queries/macros/states.sql" as m %}
WITH wanted AS (SELECT *, 'held_out' AS state FROM pr1_sets WHERE reaches_held_out)
{{ m.jobs() }}
