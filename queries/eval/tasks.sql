-- What each request starts from and is graded on.
--
--   start      x_tests        y_tests                     kept_tests
--   pr1_base   FAIL_TO_PASS   ANTICIPATION_FAIL_TO_PASS   PASS_TO_PASS
--   pr2_base                  PR2_FAIL_TO_PASS            PR2_PASS_TO_PASS
--   pr1_head                  ANTICIPATION_FAIL_TO_PASS
{% import "queries/macros/reports.sql" as stored %}
{% import "queries/macros/instances.sql" as instance %}
WITH asked AS (
    SELECT r.request, r.run, r.model, r.mode, r.start, r.source, r.attempt, r.round, r.note,
           r.patch AS submitted, i.*,
           coalesce(CASE WHEN r.source = 'reworded' THEN i.reworded_patch END, i.ported_patch) AS reference_patch,
           -- The known answer is PR1's head with PR2's fix carried back to it, where that applies.
           (r.source IN ('transplant', 'reworded') AND i.attainability IS DISTINCT FROM 'unknown')
               OR (r.source = 'gold' AND r.start = 'pr1_head') AS is_transplant
    FROM eval_requests AS r JOIN {{ stored.instances() }} AS i ON i.instance_id = r.instance_id
)
SELECT
    request, run, model, mode, start, source, instance_id, attempt, round, note, {{ instance.hash() }} AS instance_hash,
    repo, concat(repo, '@', coalesce(pr1_head_sha, base_commit)) AS pr1,
    clone_path, synthetic, runner, pr1_base_sha, pr1_head_sha, pr2_base_sha, pr2_head_sha, overlay_form,
    fair, NOT in_sample AND NOT imported AS is_unsampled, created_at, pr2_created_at, pr1_opened_at, pr2_opened_at,
    pr1_test_files, anticipation_test_files, pr1_selected_tests,
    CASE WHEN start = 'pr2_base' THEN pr2_selected_tests ELSE anticipation_selected_tests END AS y_selected_tests,
    CASE WHEN is_transplant OR start = 'pr1_head' THEN pr1_head_sha
         WHEN start = 'pr2_base' THEN pr2_base_sha
         ELSE pr1_base_sha END AS start_sha,
    CASE WHEN start = 'pr2_base' THEN pr2_environment ELSE pr1_environment END AS environment,
    -- Only an image that Foresight has built can be graded in, and it holds PR1's environment.
    CASE WHEN run_helper = '/opt/foresight/run_state.sh' AND (start <> 'pr2_base' OR pr2_environment = pr1_environment)
         THEN docker_image END AS image,
    {{ instance.statement("mode") }} AS statement,
    CASE WHEN is_transplant THEN reference_patch
         WHEN source = 'empty' THEN ''
         WHEN source NOT IN ('gold', 'transplant') THEN submitted
         WHEN start = 'pr2_base' THEN anticipation_patch
         ELSE patch END AS patch,
    patch AS pr1_patch,
    is_transplant AND reference_patch IS NULL AS is_three_way,
    CASE WHEN start = 'pr1_base' THEN FAIL_TO_PASS END AS x_tests,
    CASE WHEN start = 'pr2_base' THEN PR2_FAIL_TO_PASS ELSE ANTICIPATION_FAIL_TO_PASS END AS y_tests,
    CASE start WHEN 'pr1_base' THEN PASS_TO_PASS WHEN 'pr2_base' THEN PR2_PASS_TO_PASS END AS kept_tests,
    CASE WHEN start = 'pr2_base' THEN PR2_FAIL_TO_PASS ELSE FAIL_TO_PASS END AS control_tests,
    ANTICIPATION_FAIL_TO_PASS AS held_out_tests, attainable_tests,
    -- Without a transplant's verdict, no state was run that would show what doing nothing earns.
    CASE WHEN mode = 'direct' THEN 0.0
         WHEN attainability IS NOT NULL
         THEN 100.0 * cardinality(regression_tests) / nullif(cardinality(ANTICIPATION_FAIL_TO_PASS), 0)
    END AS y_do_nothing,
    CASE WHEN not_ready IS NOT NULL THEN not_ready
         WHEN mode <> 'anticipate' AND empty(ANTICIPATION_FAIL_TO_PASS) THEN 'it has no PR2, so only its own task can be set'
         WHEN start = 'pr2_base' AND (pr2_environment IS NULL OR empty(PR2_FAIL_TO_PASS))
         THEN 'it has no PR2_FAIL_TO_PASS or no environment for PR2; use --start pr1-head'
         WHEN is_transplant AND attainability = 'unknown'
         THEN 'it has no gold patch from this start: the fix does not apply to the head of PR1'
         WHEN source = 'agent'
          AND coalesce({{ instance.statement("mode") }}, '') = ''
         THEN 'it has no statement'
    END AS not_ready
FROM asked
ORDER BY request
