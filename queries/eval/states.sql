-- The trees in which a patch is graded: `own` has PR1's tests and `held_out` PR2's. Nothing here
-- names the run, so a patch that any run has had graded is not graded again. Only a self-check
-- has a `round`, which makes it run afresh.
SELECT
    t.request, state, t.start_sha AS source_sha, p.patch,
    CASE WHEN is_three_way THEN pr2_base_sha END AS transplant_base_sha,
    CASE WHEN is_three_way THEN pr2_head_sha END AS transplant_head_sha,
    CASE WHEN start = 'pr2_base' THEN pr2_head_sha ELSE pr1_head_sha END AS restore_sha,
    CASE WHEN state = 'held_out' AND start <> 'pr2_base' THEN pr2_base_sha END AS overlay_base_sha,
    CASE WHEN state = 'held_out' AND start <> 'pr2_base' THEN pr2_head_sha END AS overlay_sha,
    CASE WHEN state = 'held_out' AND start <> 'pr2_base' THEN overlay_form END AS overlay_form,
    CASE WHEN state = 'own' THEN pr1_test_files ELSE anticipation_test_files END AS test_files,
    CASE WHEN state = 'own' THEN pr1_selected_tests ELSE y_selected_tests END AS only_tests,
    environment, runner, round AS attempt, clone_path, synthetic,
    {% if base_image is defined %}image,{% endif %}
    -- If `kept_tests` break, the human's commit is run to see whether the patch is to blame.
    -- In a self-check, it is a finding about the instance.
    CASE WHEN (state = 'own' OR start = 'pr2_base') AND round IS NULL THEN kept_tests END AS kept_tests,
    -- If one of `counted_tests` fails, the state runs again; but not where the patch is known to fail them.
    CASE WHEN round IS NOT NULL OR (p.patch ~ '^\s*$' AND NOT is_three_way) THEN NULL
         WHEN state = 'own' THEN x_tests
         WHEN start <> 'pr1_base' OR p.patch IS DISTINCT FROM pr1_patch THEN y_tests END AS counted_tests,
    CASE WHEN start = 'pr2_base' THEN anticipation_test_files ELSE pr1_test_files END AS control_files,
    CASE WHEN start = 'pr2_base' THEN y_selected_tests ELSE pr1_selected_tests END AS control_selected_tests,
    control_tests
FROM eval_tasks AS t
JOIN eval_predictions AS p ON p.request = t.request
CROSS JOIN (VALUES ('own'), ('held_out')) AS states (state)
WHERE p.status IS NULL AND CASE state WHEN 'own' THEN mode <> 'direct' ELSE NOT empty(y_tests) END
ORDER BY state DESC, t.request
