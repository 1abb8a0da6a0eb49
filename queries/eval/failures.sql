-- Each result that failed a test of an instance in its present form, with all that its auditor reads.
{% import "queries/macros/instances.sql" as instance %}
{% import "queries/macros/reports.sql" as stored %}
WITH failed AS (
    SELECT run, instance_id, attempt, array_agg(test_id ORDER BY test_set, test_id) AS failed_tests,
           string_agg(concat(test_set, ': ', test_id, ': ', outcome, chr(10), left(message, 600)), chr(10) ORDER BY test_set, test_id) AS failures
    FROM result_tests
    WHERE outcome <> 'passed'
    GROUP BY run, instance_id, attempt
)
SELECT
    r.run, r.instance_id, r.attempt, {{ instance.statement("r.mode") }} AS statement, p.patch, f.failures,
    f.failed_tests, i.patch AS pr1_patch, i.test_patch AS pr1_test_patch,
    i.anticipation_patch AS pr2_patch, i.anticipation_test_patch AS pr2_test_patch
FROM {{ stored.results() }} AS r
JOIN runs ON runs.run = r.run
JOIN failed AS f ON f.run = r.run AND f.instance_id = r.instance_id AND f.attempt = r.attempt
JOIN predictions AS p ON p.run = r.run AND p.instance_id = r.instance_id AND p.attempt = r.attempt
JOIN {{ stored.instances() }} AS i ON i.instance_id = r.instance_id AND coalesce(r.instance_hash = {{ instance.hash("i.") }}, true)
-- With no patch that applies, there is nothing to weigh.
WHERE r.status IN ('graded', 'tests_timed_out', 'runner_died', 'build_failed')
  AND {% if audited_runs %}array_has({{ audited_runs }}, r.run){% else %}runs.source IN ('file', 'agent'){% endif %}
ORDER BY r.run, r.instance_id, r.attempt
