-- The gate on eligibility and attribution. A verdict that the rules leave null passes; one that a
-- model still owes does not.
WITH gated AS (
  SELECT
    * EXCEPT (eligibility_owed, attribution_owed, not_asked),
    CASE
      WHEN forced THEN NULL
      WHEN eligibility <> 'clean' THEN eligibility
      WHEN eligibility_owed IS NOT NULL THEN eligibility_owed
      WHEN attribution <> 'A' THEN 'attribution_' || attribution
      ELSE coalesce(attribution_owed, not_asked)
    END AS reason
  FROM chain_verdicts
)
SELECT *, reason IS NULL AS kept FROM gated ORDER BY instance_id
