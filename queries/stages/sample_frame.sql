-- The chains that `sample` draws from, with every column that it can stratify by.
SELECT
    c.instance_id, c.repo, c.pr1_head_sha, c.language, c.mining_category, c.gap_days, c.forced,
    CAST(date_part('year', c.created_at) AS BIGINT) AS year,
    f.attainability, e.runner, e.overlay_form,
    cardinality(f.regression_tests) > 0 AS is_regression,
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
JOIN executable e ON e.instance_id = s.instance_id
JOIN fair_sets f ON f.instance_id = s.instance_id
LEFT JOIN statement_findings n ON n.instance_id = s.instance_id
LEFT JOIN labels l ON l.instance_id = s.instance_id
LEFT JOIN validated_rules r ON r.instance_id = s.instance_id
LEFT JOIN curation k ON k.instance_id = s.instance_id
WHERE s.kept
ORDER BY c.instance_id
