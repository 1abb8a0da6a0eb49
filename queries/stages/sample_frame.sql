-- The chains that `sample` draws from, with every column that it can stratify by.
SELECT
    c.instance_id, c.repo, c.pr1_head_sha, c.language, c.mining_category, c.gap_days, c.forced,
    CAST(date_part('year', c.created_at) AS BIGINT) AS year,
    e.attainability, e.runner, e.overlay_form,
    cardinality(e.regression_tests) > 0 AS is_regression,
    s.clarity_score, s.pr1_code, s.pr2_spec_code,
    l.* EXCLUDE (instance_id),
    -- Why the rules judge, having seen the tests run, would leave the chain out.
    r.reason AS gate
FROM statement s
JOIN candidates c ON c.instance_id = s.instance_id
JOIN executable e ON e.instance_id = s.instance_id
LEFT JOIN labels l ON l.instance_id = s.instance_id
LEFT JOIN validated_rules r ON r.instance_id = s.instance_id
WHERE s.kept
ORDER BY c.instance_id
