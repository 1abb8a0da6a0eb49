-- The rules judge again, with what the tests showed. `reason` is set where the verdict should keep
-- a chain out of the sample: a model's or a reviewer's verdict outranks it, and so does --only.
{% import "queries/macros/intent.sql" as intent %}
WITH
-- A test that fails for want of a name asks for something new; it does not show something broken.
wants_new_name AS (
  SELECT instance_id FROM test_findings WHERE test_set = 'ANTICIPATION_FAIL_TO_PASS'
  GROUP BY instance_id HAVING bool_and(coalesce(reason = 'needs_new_name', false))
),
fact AS (
  SELECT
    e.instance_id, c.forced, c.gap_days, c.reference, c.traced_share, c.eligibility_judge, c.attribution_judge,
    c.rule_eligibility AS eligibility, c.rule_attribution AS attribution,
    e.attainability, e.same_failure, e.held_out_collected,
    cardinality(f.regression_tests) > 0 AS is_regression, f.reason = 'older_bug' AS is_older,
    n.instance_id IS NOT NULL AS wants_new_name,
    cardinality(two.closes) > 0 AS closes_an_issue
  FROM executable e
  JOIN chains c ON c.instance_id = e.instance_id
  JOIN fair_sets f ON f.instance_id = e.instance_id
  JOIN changes two ON two.repo = c.repo AND two.head_sha = c.pr2_head_sha
  LEFT JOIN wants_new_name n ON n.instance_id = e.instance_id
  WHERE e.kept
),
-- Each finding is a verdict, a colon, and its grounds.
finding AS (
  SELECT *,
    CASE
      WHEN eligibility = 'revert' THEN NULL
      WHEN is_regression THEN 'clean:a held-out test passed before PR1'
      WHEN wants_new_name THEN 'new_feature:every held-out test needs a name that PR2 adds'
      WHEN eligibility IS NULL AND reference IS NULL AND NOT closes_an_issue
        THEN 'weak:nothing says or shows that PR2 mends a fault'
    END AS on_eligibility,
    CASE
      WHEN is_regression THEN 'A:PR1 broke that test'
      WHEN attainability = 'refuted' THEN 'C3:PR2''s fix does not mend PR1''s code'
      WHEN is_older THEN 'C1:the held-out tests fail just as they did before PR1'
      WHEN traced_share < {{ least_share }} AND NOT {{ intent.blames_pr1() }}
        THEN 'C3:other changes wrote much of what PR2 mends, and no test shows that PR1 broke it'
      WHEN attainability <> 'unknown' THEN NULL
      WHEN NOT held_out_collected THEN 'C3:the held-out tests cannot be collected at PR1''s head'
      WHEN NOT same_failure THEN 'C3:the held-out tests fail in another way at PR1''s head than before PR2'
      WHEN gap_days > {{ max_unproven_days }} AND attribution IS DISTINCT FROM 'A'
        THEN 'C3:nothing ties the two together after ' || gap_days || ' days'
    END AS on_attribution
  FROM fact
),
verdict AS (
  SELECT instance_id, forced, attainability, eligibility_judge, attribution_judge,
    coalesce(split_part(on_eligibility, ':', 1), eligibility) AS eligibility,
    coalesce(split_part(on_attribution, ':', 1), attribution) AS attribution,
    nullif(concat_ws('; ', split_part(on_eligibility, ':', 2), split_part(on_attribution, ':', 2)), '') AS rationale
  FROM finding
)
SELECT instance_id, eligibility, attribution, rationale,
  CASE
    WHEN forced THEN NULL
    WHEN eligibility <> 'clean' AND coalesce(eligibility_judge, 'rules') = 'rules' THEN eligibility
    -- `sample` has a setting of its own for these.
    WHEN attainability = 'refuted' THEN NULL
    WHEN attribution <> 'A' AND coalesce(attribution_judge, 'rules') = 'rules' THEN 'attribution_' || attribution
  END AS reason
FROM verdict
ORDER BY instance_id
