-- The rows of a release, each with its hash.
{% import "queries/macros/instances.sql" as m %}
SELECT * REPLACE ({{ m.hash() }} AS instance_hash) FROM instances ORDER BY instance_id
