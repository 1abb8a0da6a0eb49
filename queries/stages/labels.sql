-- What is derived from the verdicts: severity, eval_ready, and whether a chain is verified.
{% import "queries/macros/judges.sql" as m %}
{% set asked = "instance_id, rationale, answers, model, rubric, rubric_hash, prompt_tokens, completion_tokens, truncated, status, reason" | safe %}
WITH label AS (
  SELECT
    s.instance_id,
    -- The rules know more once the tests have run.
    CASE WHEN j.eligibility_judge = 'rules' THEN v.eligibility ELSE j.eligibility END AS quality,
    CASE WHEN j.attribution_judge = 'rules' THEN v.attribution ELSE j.attribution END AS attribution,
    coalesce(k.impact, i.impact) AS impact,
    -- A reach that rests on no words of a person is taken for narrow.
    coalesce(k.reach, CASE WHEN i.reach_evidence IS NOT NULL THEN i.reach WHEN coalesce(k.impact, i.impact) IS NOT NULL THEN 'narrow' END) AS reach,
    CASE
      WHEN k.reach IS NOT NULL THEN false
      WHEN coalesce(k.impact, i.impact) IS NOT NULL THEN i.reach_evidence IS NULL
    END AS reach_estimated,
    i.reach_evidence,
    coalesce(k.failure_mode, i.failure_mode) AS failure_mode,
    coalesce(CAST(k.security AS BOOLEAN), d.security) AS security,
    coalesce(k.trigger_path, d.trigger_path) AS trigger_path,
    coalesce(k.mechanism, d.mechanism) AS mechanism,
    coalesce(k.difficulty, d.difficulty) AS difficulty,
    coalesce(k.pr1_difficulty, t.pr1_difficulty) AS pr1_difficulty,
    coalesce(k.pr1_task_type, t.pr1_task_type) AS pr1_task_type,
    -- A verdict that is added to one of these rubrics becomes a column of `instances`.
    i.* EXCLUDE ({{ asked }}, impact, failure_mode, reach_evidence, reach),
    d.* EXCLUDE ({{ asked }}, security, trigger_path, mechanism, difficulty),
    t.* EXCLUDE ({{ asked }}, pr1_task_type, pr1_difficulty),
    s.clarity_score, s.pr1_code,
    -- Here a null verdict fails, rules are no judge, and --only forces nothing.
    CASE
      WHEN e.gradeable IS NOT TRUE THEN 'not_gradeable'
      WHEN f.reason IS NOT NULL THEN f.reason
      WHEN j.eligibility IS NULL OR j.eligibility_judge = 'rules' THEN 'eligibility_not_judged'
      WHEN j.eligibility <> 'clean' THEN j.eligibility
      WHEN (j.mining_category IS NULL OR array_has({{ traced }}, j.mining_category))
        AND (j.attribution IS NULL OR j.attribution_judge = 'rules') THEN 'attribution_not_judged'
      WHEN j.attribution <> 'A' THEN 'attribution_' || j.attribution
      WHEN {{ fair }} AND NOT f.fair THEN 'not_proven'
      WHEN s.objection IS NOT NULL THEN s.objection
      WHEN s.clarity_score IS NULL OR s.pr1_code IS NULL OR s.pr2_spec_code IS NULL THEN 'solvability_not_judged'
      WHEN s.fairness IS NULL OR cardinality(s.fairness_judges) < 2 THEN 'needs_two_fairness_judges'
    END AS verified_reason
  FROM statement s
  JOIN chains j ON j.instance_id = s.instance_id
  JOIN executable e ON e.instance_id = s.instance_id
  JOIN fair_sets f ON f.instance_id = s.instance_id
  LEFT JOIN validated_rules v ON v.instance_id = s.instance_id
  LEFT JOIN impact i ON i.instance_id = s.instance_id
  LEFT JOIN defect d ON d.instance_id = s.instance_id
  LEFT JOIN pr1_task t ON t.instance_id = s.instance_id
  LEFT JOIN {{ m.corrected(["impact", "reach", "failure_mode", "security", "trigger_path", "mechanism",
    "difficulty", "pr1_difficulty", "pr1_task_type"]) }} k ON k.instance_id = s.instance_id
)
SELECT
  * EXCEPT (clarity_score, pr1_code),
  CASE
    WHEN quality IS NOT NULL AND clarity_score IS NOT NULL AND pr1_code IS NOT NULL
    THEN quality = 'clean' AND clarity_score <= 1 AND pr1_code = 'A'
  END AS eval_ready,
  verified_reason IS NULL AS verified,
  CASE
    WHEN quality = 'not_a_bug' THEN 'not_a_bug'
    WHEN impact IS NULL THEN NULL
    WHEN impact = 'corruption' AND reach = 'broad' THEN 'critical'
    WHEN impact = 'corruption' THEN 'major'
    WHEN impact = 'broken' AND (reach = 'broad' OR (reach = 'narrow' AND failure_mode = 'silent')) THEN 'major'
    ELSE 'minor'
  END AS severity
FROM label
ORDER BY instance_id
