-- The verdicts that count for each chain: a reviewer overrides a model, and a model the rules.
{% import "queries/macros/judges.sql" as m %}
SELECT
  c.instance_id, c.repo, c.earlier_pr, c.later_pr,
  c.pr1_base_sha, c.pr1_head_sha, c.pr2_base_sha, c.pr2_head_sha,
  c.mining_category, c.score, c.forced,
  {% for name in ["eligibility", "attribution"] %}{% set v = name | identifier %}
  coalesce(k.{{ v }}, CASE WHEN {{ v }}.status IS NULL THEN r.{{ v }} ELSE {{ v }}.{{ v }} END) AS {{ v }},
  coalesce(k.{{ name | safe }}_judge, CASE WHEN {{ v }}.status IS NULL THEN 'rules' ELSE {{ v }}.model END)
    AS {{ name | safe }}_judge,
  CASE
    WHEN k.{{ v }} IS NOT NULL THEN k.{{ name | safe }}_note
    WHEN {{ v }}.status IS NULL THEN r.rationale
    ELSE {{ v }}.rationale
  END AS {{ name | safe }}_rationale,
  CASE WHEN k.{{ v }} IS NULL THEN {{ m.unanswered(name) }} END AS {{ name | safe }}_pending,
  {% endfor %}
  chosen.head_sha AS introducer_sha,
  CASE
    WHEN NOT {{ m.is_asked("c.instance_id", models, judge_only) }} OR eligibility.status IS NOT NULL THEN NULL
    WHEN s.instance_id IS NULL THEN 'over_limit'
    ELSE 'diff_unreadable'
  END AS not_asked
FROM candidates c
LEFT JOIN rule_verdicts r ON r.instance_id = c.instance_id
LEFT JOIN shortlist s ON s.instance_id = c.instance_id
LEFT JOIN eligibility ON eligibility.instance_id = c.instance_id
-- A judge that blames PR1 and names another introducer, or none, has not settled it.
LEFT JOIN (
  SELECT * REPLACE (CASE WHEN attribution = 'A' AND introducer <> 1 THEN 'C3' ELSE attribution END AS attribution)
  FROM attribution
) attribution ON attribution.instance_id = c.instance_id
LEFT JOIN suspects chosen ON chosen.instance_id = c.instance_id AND chosen.suspect = attribution.introducer
LEFT JOIN {{ m.corrected(["eligibility", "attribution"]) }} k ON k.instance_id = c.instance_id
WHERE c.kept
ORDER BY c.instance_id
