-- The tests taken out of PASS_TO_PASS because they do not always pass with the gold patch.
{% import "queries/macros/reports.sql" as r %}
SELECT instance_id, cardinality(PASS_TO_PASS) AS tests_left, unnest(p2p_excluded_gold_fail) AS test_id
FROM {{ r.rows_of(split | default("test")) }}
WHERE NOT empty(p2p_excluded_gold_fail)
ORDER BY instance_id, test_id
