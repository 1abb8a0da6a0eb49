-- The first choice of a change's tests, for the chains that have a wider one to fall back on. Where the
-- first stands, validation reuses these runs.
{% import "queries/macros/states.sql" as m %}
{% import "queries/macros/repairs.sql" as repairs %}
WITH wanted AS (
    SELECT c.*, e.environment, unnest([{{ pr ~ "_head" }}, {{ pr ~ "_base" }}]) AS state
    FROM {{ chains | identifier }} c
    JOIN {{ repairs.environments(pr) }} e ON e.instance_id = c.instance_id
    JOIN {{ (pr ~ "_diffs") | identifier }} d ON d.instance_id = c.instance_id
    WHERE e.status = 'done' AND NOT empty(d.wider_test_files)
)
{{ m.jobs(environment="environment") }}
