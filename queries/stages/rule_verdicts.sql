-- The rules judge, before any test has run. It leaves null what words and lines cannot show,
-- and clears no suspect: the tests do that.
WITH verdict AS (
  SELECT *,
    CASE
      WHEN pr2_intent = 'revert' THEN 'revert'
      WHEN mining_category IN ('advisory', 'regression') OR pr2_intent IN ('regression', 'fix') THEN 'clean'
      WHEN mining_category IN ('introduced', 'partial') THEN NULL
      WHEN pr2_intent = 'feature' THEN 'new_feature'
      WHEN pr2_intent = 'upkeep' THEN 'not_a_bug'
    END AS eligibility,
    CASE
      WHEN mining_category IN ('regression', 'introduced', 'partial') THEN 'A'
      WHEN reference IS NOT NULL OR traced_rank IS NULL THEN NULL
      WHEN traced_share >= 0.6 AND mining_evidence LIKE '%that PR2 changes%' THEN 'A'
    END AS attribution
  FROM candidates
  WHERE kept
)
SELECT instance_id, eligibility, attribution,
  concat_ws('; ',
    CASE WHEN pr2_intent IS NULL THEN 'PR2 does not say what it is for' ELSE 'PR2 reads as: ' || pr2_intent END,
    mining_evidence,
    'rank ' || traced_rank || ' with ' || CAST(floor(100 * traced_share + 1e-6) AS INT) || '% of the traced weight'
  ) AS rationale
FROM verdict
ORDER BY instance_id
