-- The gate on both statements. A verdict that nobody was asked for passes; one that a model has yet
-- to give does not. `objection` is what the gate holds against a chain, even one that --only forces.
-- A reviewer who accepts a chain overrules the verdicts on it, unless it leaks.
WITH gated AS (
  SELECT
    * EXCEPT (pending),
    CASE
      WHEN pending IS NOT NULL THEN pending
      WHEN problem_statement IS NULL THEN 'no_statement'
      WHEN cardinality(leaked_names) > 0 THEN 'leaked_names'
      WHEN clarity_score > 1 THEN 'unclear'
      WHEN pr1_code <> 'A' THEN 'pr1_code_' || pr1_code
      WHEN fairness <> 'clean' THEN fairness
      WHEN pr2_spec_code <> 'A' THEN 'pr2_spec_code_' || pr2_spec_code
    END AS objection,
    forced OR coalesce(
      accepted AND pending IS NULL AND problem_statement IS NOT NULL
        AND coalesce(empty(leaked_names), true) AND coalesce(fairness NOT LIKE 'leaks%', true),
      false) AS is_let_through
  FROM statement_verdicts
)
SELECT
  * EXCEPT (forced, is_let_through),
  (is_let_through OR objection IS NULL) AS kept,
  CASE WHEN NOT is_let_through THEN objection END AS reason
FROM gated
ORDER BY instance_id
