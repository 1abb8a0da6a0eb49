-- Where PR1's tests cannot be collected at its base, the base's own tests stand in.
{% import "queries/macros/states.sql" as m %}
WITH wanted AS (
  SELECT *, 'pr1_base_own' AS state FROM pr1_choices WHERE instance_id IN ({{ m.uncollected_at_base("pr1") }})
)
{{ m.jobs() }}
