-- PR2's tests, after and before it.
{% import "queries/macros/states.sql" as m %}
{% import "queries/macros/repairs.sql" as repairs %}
WITH wanted AS (
  SELECT c.*, e.environment, unnest(['pr2_head', 'pr2_base']) AS state
  FROM pr2_choices c JOIN {{ repairs.environments("pr2") }} e ON e.instance_id = c.instance_id
  WHERE e.status = 'done'
)
{{ m.jobs(environment="environment") }}
