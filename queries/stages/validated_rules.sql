-- The rules judge again, with what the tests showed. `reason` is set where the verdict should keep
-- a chain out of the sample: a model's or a reviewer's verdict outranks it, and so does --only.
WITH
-- A test that fails for want of a name asks for something new; it does not show something broken.
wants_new_name AS (
  SELECT instance_id
  FROM (SELECT instance_id, unnest(ANTICIPATION_FAIL_TO_PASS) AS test_id FROM executable WHERE kept) t
  LEFT JOIN (SELECT * FROM test_outcomes WHERE state = 'pr2_base' AND attempt = 1) o USING (instance_id, test_id)
  GROUP BY instance_id
  HAVING bool_and(o.outcome IS NULL OR coalesce(regexp_like(o.message,
    'cannot import name|No module named|module .* has no attribute|unexpected keyword argument|does not provide an export'), false))
),
-- An edge case that PR1 missed may fail as it always did, so this alone shows nothing.
fails_as_before AS (
  SELECT instance_id
  FROM (
    SELECT t.instance_id,
      max(o.message) FILTER (WHERE o.state = 'before_pr1') = max(o.message) FILTER (WHERE o.state = 'held_out') AS is_same
    FROM (SELECT instance_id, unnest(ANTICIPATION_FAIL_TO_PASS) AS test_id FROM executable WHERE kept) t
    LEFT JOIN (SELECT * FROM test_outcomes WHERE state IN ('before_pr1', 'held_out') AND attempt = 1 AND message <> '') o
      ON o.instance_id = t.instance_id AND o.test_id = t.test_id
    GROUP BY t.instance_id, t.test_id
  )
  GROUP BY instance_id
  HAVING bool_and(coalesce(is_same, false))
),
fact AS (
  SELECT
    e.instance_id, c.forced, c.gap_days, c.reference, c.pr2_intent,
    r.eligibility, r.attribution, j.eligibility_judge, j.attribution_judge,
    e.attainability, e.same_failure, e.held_out_collected,
    cardinality(e.regression_tests) > 0 AS is_regression,
    n.instance_id IS NOT NULL AS wants_new_name,
    b.instance_id IS NOT NULL AS fails_as_before,
    array_has_any(e.pr1_test_files, e.anticipation_test_files) AS shares_a_test_file,
    cardinality(two.closes) > 0 AS closes_an_issue
  FROM executable e
  JOIN candidates c ON c.instance_id = e.instance_id
  JOIN rule_verdicts r ON r.instance_id = e.instance_id
  JOIN judged j ON j.instance_id = e.instance_id
  JOIN changes two ON two.repo = c.repo AND two.head_sha = c.pr2_head_sha
  LEFT JOIN wants_new_name n ON n.instance_id = e.instance_id
  LEFT JOIN fails_as_before b ON b.instance_id = e.instance_id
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
      WHEN fails_as_before AND NOT shares_a_test_file AND reference IS NULL
        THEN 'C1:the held-out tests fail just as they did before PR1, in files that PR1 does not test with'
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
