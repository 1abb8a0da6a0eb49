-- The gate on eligibility and attribution. A verdict that the rules leave null passes; one that a
-- model has yet to give does not.
WITH gated AS (
  SELECT
    * EXCEPT (eligibility_pending, attribution_pending, not_asked),
    CASE
      WHEN forced THEN NULL
      WHEN eligibility <> 'clean' THEN eligibility
      WHEN eligibility_pending IS NOT NULL THEN eligibility_pending
      WHEN attribution <> 'A' THEN 'attribution_' || attribution
      ELSE coalesce(attribution_pending, not_asked)
    END AS reason
  FROM chain_verdicts
)
SELECT *, reason IS NULL AS kept FROM gated ORDER BY instance_id
