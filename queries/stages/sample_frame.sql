-- The chains that `sample` draws from, with every column that it can stratify by.
{% import "queries/macros/instances.sql" as instance %}
{% import "queries/macros/curation.sql" as curated %}
WITH graded_on AS (
    SELECT
        e.* EXCLUDE (FAIL_TO_PASS, PASS_TO_PASS, ANTICIPATION_FAIL_TO_PASS, PR2_FAIL_TO_PASS, PR2_PASS_TO_PASS),
        e.pr1_base_sha AS base_commit, s.problem_statement, s.pr2_problem_statement,
        f.FAIL_TO_PASS, f.PASS_TO_PASS, f.ANTICIPATION_FAIL_TO_PASS,
        {{ curated.kept("e.PR2_FAIL_TO_PASS") }} AS PR2_FAIL_TO_PASS, {{ curated.kept("e.PR2_PASS_TO_PASS") }} AS PR2_PASS_TO_PASS
    FROM executable e
    JOIN statement s ON s.instance_id = e.instance_id
    JOIN graded_sets f ON f.instance_id = e.instance_id
    LEFT JOIN curation k ON k.instance_id = e.instance_id
)
SELECT
    c.instance_id, c.repo, c.pr1_head_sha, c.language, c.mining_category, c.gap_days, c.forced,
    CAST(date_part('year', c.created_at) AS BIGINT) AS year, c.created_at, {{ instance.hash("e.") }} AS instance_hash,
    f.attainability, e.runner, e.overlay_form,
    cardinality(f.regression_tests) > 0 AS is_regression,
    cardinality(f.regression_tests) = cardinality(f.ANTICIPATION_FAIL_TO_PASS) AS y_is_free,
    s.clarity_score, s.pr1_code, s.pr2_spec_code,
    l.* EXCLUDE (instance_id),
    -- Why a reviewer, the tests, or the rules that read them leave the chain out.
    CASE
        WHEN k.decision = 'reject' THEN 'rejected_by_reviewer'
        WHEN f.reason = 'all_tests_dropped' THEN f.reason
        WHEN {{ fair }} THEN coalesce(f.reason, r.reason, CASE WHEN NOT s.accepted THEN n.reason END)
    END AS gate
FROM statement s
JOIN chains c ON c.instance_id = s.instance_id
JOIN graded_on e ON e.instance_id = s.instance_id
JOIN graded_sets f ON f.instance_id = s.instance_id
LEFT JOIN statement_findings n ON n.instance_id = s.instance_id
LEFT JOIN labels l ON l.instance_id = s.instance_id
LEFT JOIN validated_rules r ON r.instance_id = s.instance_id
LEFT JOIN curation k ON k.instance_id = s.instance_id
WHERE s.kept
ORDER BY c.instance_id
