-- Where PR2's tests cannot be collected at its base, the base's own tests stand in.
{% import "queries/macros/states.sql" as m %}
{% import "queries/macros/repairs.sql" as repairs %}
WITH wanted AS (
  SELECT c.*, e.environment, 'pr2_base_own' AS state
  FROM pr2_choices c JOIN {{ repairs.environments("pr2") }} e ON e.instance_id = c.instance_id
  WHERE c.instance_id IN ({{ m.uncollected_at_base("pr2") }})
)
{{ m.jobs(environment="environment") }}
