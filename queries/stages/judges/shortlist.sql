-- The chains that a model is asked about. With --limit these are the likeliest of each repository,
-- those that the rules let through first.
{% import "queries/macros/judges.sql" as m %}
WITH ranked AS (
  SELECT
    c.instance_id, c.repo, c.pr1_base_sha, c.pr1_head_sha, c.pr2_base_sha, c.pr2_head_sha,
    c.mining_category, c.gap_days, c.forced, e.instance_id IS NOT NULL AS was_validated,
    row_number() OVER (
      PARTITION BY c.repo
      ORDER BY coalesce(r.eligibility <> 'clean', false), c.score DESC, c.instance_id
    ) AS place
  FROM candidates c
  LEFT JOIN rule_verdicts r ON r.instance_id = c.instance_id
  LEFT JOIN earlier_chains e ON e.instance_id = c.instance_id
  WHERE c.kept AND {{ m.has_model(models) }}
)
SELECT * EXCEPT (place, was_validated)
FROM ranked
WHERE forced OR was_validated OR {{ limit }} = 0 OR place <= {{ limit }} * {{ per_place }}
ORDER BY instance_id
