-- Every chain that may be validated: those that the judges kept, and those that the tests led to
-- and no edge had suggested. `reason` says why one is not validated.
{% import "queries/macros/judges.sql" as m %}
{% import "queries/macros/growth.sql" as growth %}
WITH
located AS (
  SELECT k.instance_id AS fix_id, k.finding, l.pr2_head_sha AS fix_sha, c.*
  FROM causes k
  JOIN likeliest l ON l.instance_id = k.instance_id
  JOIN (
    SELECT repo, pr, label, kind, base_sha, head_sha, landed_at, n_source_files, n_test_files, unnest(commits) AS sha
    FROM changes
  ) c ON c.repo = l.repo AND c.sha = k.cause_sha
),
suggested AS (
  SELECT
    c.* EXCLUDE (kept, reason),
    j.eligibility, j.eligibility_judge, j.eligibility_rationale,
    j.attribution, j.attribution_judge, j.attribution_rationale,
    r.eligibility AS rule_eligibility, r.attribution AS rule_attribution, j.kept
    FROM judged j
  JOIN candidates c ON c.instance_id = j.instance_id
  LEFT JOIN rule_verdicts r ON r.instance_id = j.instance_id
    LEFT JOIN likeliest l ON l.instance_id = j.instance_id
    WHERE j.kept OR l.instance_id IS NOT NULL
),
-- No model has read these, so they have the rules' word on PR2 and the tests' on PR1.
bisected AS (
  SELECT
    s.* EXCLUDE (kept) REPLACE (
      concat(r.name, '__', k.label, '-', two.label) AS instance_id, k.pr AS earlier_pr,
      k.base_sha AS pr1_base_sha, k.head_sha AS pr1_head_sha, k.landed_at AS created_at,
      greatest(to_unixtime(s.pr2_created_at) - to_unixtime(k.landed_at), 0) / 86400 AS gap_days,
      'bisection' AS mining_category, 'PR2''s tests fail as they do before it only since PR1' AS mining_evidence,
      NULL AS traced_rank, NULL AS traced_share, NULL AS reference,
      s.rule_eligibility AS eligibility, 'rules' AS eligibility_judge, NULL AS eligibility_rationale,
      NULL AS attribution, 'rules' AS attribution_judge, NULL AS attribution_rationale, NULL AS rule_attribution
    ),
    k.finding AS located_as, nullif(s.eligibility, 'clean') AS against_fix
    FROM located k
  JOIN suggested s ON s.instance_id = k.fix_id
  JOIN repositories r ON r.repo = k.repo
  JOIN changes two ON two.repo = k.repo AND two.head_sha = k.fix_sha
  LEFT ANTI JOIN candidates c ON c.repo = k.repo AND c.pr1_head_sha = k.head_sha AND c.pr2_head_sha = k.fix_sha
  WHERE k.base_sha IS NOT NULL AND k.kind <> 'bundle' AND k.n_test_files > 0
    AND k.n_source_files BETWEEN 1 AND {{ largest_cause }}
)
SELECT s.* EXCLUDE (kept), k.finding AS located_as,
  CASE
    WHEN s.forced OR e.was_validated OR k.finding IS NOT NULL OR array_has({{ added }}, s.instance_id) THEN NULL
    WHEN l.instance_id IS NULL THEN 'over_limit'
    -- A suspect with little weight is validated only if the tests or a judge single it out.
    WHEN s.reference IS NULL AND s.traced_rank > 1 AND s.traced_share < 0.2 AND s.attribution IS NULL
    THEN 'unlikely_cause'
  END AS reason
FROM suggested s
LEFT JOIN likeliest l ON l.instance_id = s.instance_id
LEFT JOIN earlier_chains e ON e.instance_id = s.instance_id
LEFT JOIN located k ON k.repo = s.repo AND k.head_sha = s.pr1_head_sha AND k.fix_sha = s.pr2_head_sha
WHERE s.kept
UNION ALL BY NAME
SELECT
    b.* EXCLUDE (against_fix) REPLACE (
    {% for verdict in ["eligibility", "attribution"] %}{% for column in [verdict, verdict ~ "_judge"] -%}
    coalesce(k.{{ column | identifier }}, b.{{ column | identifier }}) AS {{ column | identifier }}
    {%- if not loop.last or verdict == "eligibility" %},{% endif %}
    {% endfor %}{% endfor -%}
  ),
  coalesce(
    nullif(coalesce(k.eligibility, b.against_fix), 'clean'), 'attribution_' || nullif(k.attribution, 'A'),
    CASE WHEN e.instance_id IS NULL AND NOT {{ growth.is_new("b.created_at", since) }} THEN 'before_since' END
  ) AS reason
FROM bisected b
LEFT JOIN earlier_chains e ON e.instance_id = b.instance_id
LEFT JOIN {{ m.corrected(["eligibility", "attribution"]) }} k ON k.instance_id = b.instance_id
ORDER BY instance_id
