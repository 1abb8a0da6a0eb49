SELECT
  s.instance_id, j.eligibility AS quality,
  NULL::TEXT AS impact, NULL::TEXT AS reach, NULL::BOOLEAN AS reach_estimated, NULL::TEXT AS failure_mode,
  CASE WHEN j.eligibility = 'not_a_bug' THEN 'not_a_bug' END AS severity,
  NULL::BOOLEAN AS security, NULL::TEXT AS trigger_path, NULL::TEXT AS mechanism,
  NULL::TEXT AS difficulty, NULL::TEXT AS pr1_difficulty, NULL::TEXT AS pr1_task_type,
  NULL::BOOLEAN AS eval_ready, false AS verified, 'no_model_judge' AS verified_reason
FROM statement s
JOIN judged j ON j.instance_id = s.instance_id
ORDER BY s.instance_id
