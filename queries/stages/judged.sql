-- The gate on eligibility and attribution. A null verdict passes, and so does a chain named by --only.
WITH verdict AS (
  SELECT
    c.instance_id, c.repo, c.earlier_pr, c.later_pr,
    c.pr1_base_sha, c.pr1_head_sha, c.pr2_base_sha, c.pr2_head_sha,
    c.mining_category, c.score, c.forced,
    r.eligibility, 'rules' AS eligibility_judge, r.rationale AS eligibility_rationale,
    r.attribution, 'rules' AS attribution_judge, r.rationale AS attribution_rationale,
    CASE
      WHEN c.forced THEN NULL
      WHEN r.eligibility <> 'clean' THEN r.eligibility
      WHEN r.attribution <> 'A' THEN 'attribution_' || r.attribution
    END AS reason
  FROM candidates c
  LEFT JOIN rule_verdicts r ON r.instance_id = c.instance_id
  WHERE c.kept
)
SELECT * EXCEPT (reason), reason IS NULL AS kept, reason FROM verdict ORDER BY instance_id
