-- The gate on validated chains. No test depends on this file, so editing it reruns none.
-- Validation stops once a chain would fail here: to admit chains without PR1's sets, also set
-- params.stop_early = false.
SELECT *, exclusion_reason IS NULL AS gradeable, exclusion_reason IS NULL AS kept, exclusion_reason AS reason
FROM (
  SELECT
    j.instance_id, j.repo, j.pr1_base_sha, j.pr1_head_sha, j.pr2_base_sha, j.pr2_head_sha,
    s.* EXCLUDE (instance_id, failure, hanging_tests, reaches_pr1, reaches_held_out, pr1_failed_at_first),
    -- Grading takes its limits from here.
    {{ test_timeout }} AS test_timeout, {{ timeout }} AS timeout, {{ memory_mb }} AS memory_mb,
    CASE
      WHEN s.instance_id IS NULL THEN j.reason
      WHEN failure IS NOT NULL THEN failure
      WHEN NOT reaches_pr1 THEN 'pr2_not_fail_to_pass'
      WHEN NOT pr1_failed_at_first THEN 'pr1_f2p_zero'
      WHEN empty(FAIL_TO_PASS) THEN 'no_pr1_failure'
      WHEN empty(PASS_TO_PASS) THEN 'pr1_p2p_zero'
      WHEN empty(PR2_FAIL_TO_PASS) THEN 'pr2_not_fail_to_pass'
      WHEN NOT reaches_held_out THEN 'stopped_early'
      WHEN empty(ANTICIPATION_FAIL_TO_PASS) AND NOT empty(skipped_tests) THEN 'skipped_at_pr1_head'
      WHEN empty(ANTICIPATION_FAIL_TO_PASS) THEN 'passes_at_pr1_head'
    END AS exclusion_reason
  FROM chains j LEFT JOIN reward_sets s ON s.instance_id = j.instance_id
)
ORDER BY instance_id
