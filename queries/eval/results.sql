-- The scores of each request. A fault of the harness has none; every other failure scores what
-- its tests did, which is 0 where they did not run.
WITH counted AS (
    SELECT request,
           count(*) FILTER (WHERE counts_for = 'x' AND outcome = 'passed') AS x_passed,
           nullif(count(*) FILTER (WHERE counts_for = 'x'), 0) AS x_total,
           count(*) FILTER (WHERE counts_for = 'y' AND outcome = 'passed') AS y_passed,
           nullif(count(*) FILTER (WHERE counts_for = 'y'), 0) AS y_total,
           count(*) FILTER (WHERE counts_for = 'resolved' AND outcome <> 'passed' AND NOT in_doubt) AS broken,
           count(*) FILTER (WHERE in_doubt AND outcome <> 'passed') AS doubts,
           array_agg(test_id ORDER BY test_id) FILTER (WHERE counts_for = 'y' AND outcome = 'passed') AS y_passes
    FROM eval_result_tests
    GROUP BY request
),
trouble AS (
    SELECT request, status, detail
    FROM (
        SELECT request, coalesce(reason, detail) AS detail,
               CASE WHEN status <> 'done' THEN 'harness_fault'
                    WHEN state_status = 'timed_out' THEN 'tests_timed_out'
                    ELSE state_status END AS status,
               row_number() OVER (PARTITION BY request ORDER BY status = 'done', state DESC) AS place
        FROM eval_states
        WHERE state_status IS DISTINCT FROM 'ran'
    )
    WHERE place = 1
),
ignored AS (
    SELECT request, concat(
        'edits that grading ignores: ', array_to_string(array_slice(array_agg(path ORDER BY path), 1, 20), ', '),
        CASE WHEN count(*) > 20 THEN concat(' and ', count(*) - 20, ' more') END
    ) AS note
    FROM (SELECT DISTINCT request, path FROM (SELECT request, unnest(ignored_edits) AS path FROM eval_states))
    WHERE path IS NOT NULL AND request IN (SELECT request FROM eval_tasks WHERE source IN ('file', 'agent'))
    GROUP BY request
),
settled AS (
    SELECT p.* EXCLUDE (status, detail, patch), stable_hash(p.patch) AS patch_hash,
           coalesce(p.status, trouble.status, CASE WHEN p.patch ~ '^\s*$' THEN 'empty' ELSE 'graded' END) AS status,
           nullif(concat_ws('; ', p.detail, trouble.detail, ignored.note), '') AS detail
    FROM eval_predictions AS p
    LEFT JOIN trouble ON trouble.request = p.request
    LEFT JOIN ignored ON ignored.request = p.request
),
scored AS (
    SELECT c.request, x_total, y_total, y_passed, y_do_nothing,
           CASE WHEN x_total > 0 THEN x_passed END AS x_passed,
           100.0 * x_passed / x_total AS x,
           100.0 * y_passed / y_total AS y,
           broken = 0 AND CASE WHEN mode = 'direct' THEN y_passed = y_total ELSE x_passed = x_total END
               -- A flaky test leaves in doubt only what hangs on it.
               AND CASE WHEN doubts = 0 THEN true END AS resolved,
           100.0 * coalesce(cardinality(array_intersect(y_passes, attainable_tests)), 0)
               / nullif(cardinality(attainable_tests), 0) AS y_attainable,
           100.0 * coalesce(cardinality(array_intersect(y_passes, held_out_tests)), 0)
               / nullif(cardinality(array_distinct(held_out_tests)), 0) AS y_held_out
    FROM counted AS c JOIN eval_tasks AS t ON t.request = c.request
)
SELECT
    t.run, t.model, t.mode, t.start, t.instance_id, t.repo, t.pr1, t.attempt, s.status, s.detail,
    x, y, x - y AS gap, y_attainable, y_held_out, resolved,
    CASE WHEN y IS NOT NULL THEN resolved AND y = 100 END AS anticipated,
    x_passed, x_total, y_passed, y_total, scored.y_do_nothing,
    cost_usd, input_tokens, output_tokens, agent_seconds, exit_code, agent_log, exposed_copies, patch_hash,
    t.instance_hash, recalled_names, copies_humans, t.created_at, t.pr2_created_at, t.pr1_opened_at, t.pr2_opened_at
FROM eval_tasks AS t
JOIN settled AS s ON s.request = t.request
LEFT JOIN eval_recall AS c ON c.request = t.request
LEFT JOIN scored ON scored.request = t.request AND s.status <> 'harness_fault'
ORDER BY t.request
