-- The chains that a model is asked about. With --limit or --target these are the likeliest of each
-- repository, those that the rules let through first.
{% import "queries/macros/judges.sql" as m %}
{% import "queries/macros/growth.sql" as growth %}
WITH ranked AS (
  SELECT
    c.instance_id, c.repo, c.pr1_base_sha, c.pr1_head_sha, c.pr2_base_sha, c.pr2_head_sha,
    c.mining_category, c.gap_days, c.forced,
    e.instance_id IS NOT NULL OR array_has({{ added }}, c.instance_id) AS is_due,
    count(e.instance_id) OVER (PARTITION BY c.repo) AS tried,
    row_number() OVER (
      PARTITION BY c.repo
      ORDER BY NOT {{ growth.is_new("c.created_at", since) }}, coalesce(r.eligibility <> 'clean', false), c.score DESC, c.instance_id
    ) AS place
  FROM candidates c
  LEFT JOIN rule_verdicts r ON r.instance_id = c.instance_id
  LEFT JOIN earlier_chains e ON e.instance_id = c.instance_id
  WHERE c.kept AND {{ m.is_asked("c.instance_id", models, judge_only) }}
)
SELECT * EXCEPT (place, is_due, tried, repos)
FROM ranked CROSS JOIN (SELECT CAST(count(*) AS DOUBLE) AS repos FROM repositories)
WHERE forced OR is_due OR {{ judge_only | length > 0 }} OR (
  ({{ limit }} = 0 OR place <= {{ limit }} * {{ per_place }})
  AND ({{ target }} = 0 OR place <= (ceil({{ target }} / repos) + tried) * {{ per_place }}))
ORDER BY instance_id
