-- Each fix with the tests that it mends, and every suspect that its words or lines point to.
{% import "queries/macros/states.sql" as m %}
WITH
first_runs AS ({{ m.runs_of("fix_runs", "pr2") }} WHERE run['attempt'] = 1),
mended AS (
  SELECT
    instance_id,
    array_agg(named_struct('test_id', test_id, 'message', message) ORDER BY test_id) AS failures,
    bool_and(hangs) AS hangs
  FROM (
    SELECT instance_id, test_id, max(CASE WHEN state = 'pr2_base' THEN message END) AS message,
           {{ m.at("pr2_base") }} = 'timed_out' AS hangs
    FROM {{ m.outcomes("first_runs") }}
    GROUP BY instance_id, test_id
    HAVING {{ m.at("pr2_head") }} = 'passed' AND {{ m.at("pr2_base") }} IN ('failed', 'error', 'timed_out', 'died')
  )
  GROUP BY instance_id
),
suspected AS (
  SELECT
    instance_id,
    array_agg(named_struct('base_sha', base_sha, 'head_sha', head_sha) ORDER BY doubt, head_sha) AS suspects
  FROM (
    SELECT
      l.instance_id, c.base_sha, c.head_sha,
      min(CASE WHEN e.category IN ('regression', 'introduced', 'partial') THEN 0 ELSE e.rank END) AS doubt
    FROM likeliest l
    JOIN edges e ON e.repo = l.repo AND e.pr2_head_sha = l.pr2_head_sha
    JOIN changes c ON c.repo = e.repo AND c.head_sha = e.pr1_head_sha
    WHERE l.stands_for_fix AND c.base_sha IS NOT NULL AND e.category <> 'mention'
    GROUP BY 1, 2, 3
  )
  GROUP BY instance_id
)
SELECT
  l.instance_id, l.clone_path, l.synthetic, e.environment, d.runner, s.suspects, f.failures, f.hangs,
  r.test_files, r.selected_for_mended AS only_tests,
  l.pr2_base_sha AS source_sha, l.pr2_base_sha AS overlay_base_sha, l.pr2_head_sha AS overlay_sha
FROM likeliest l
JOIN mended f ON f.instance_id = l.instance_id
JOIN suspected s ON s.instance_id = l.instance_id
JOIN fix_diffs d ON d.instance_id = l.instance_id
JOIN fix_runs r ON r.instance_id = l.instance_id
JOIN fix_environments e ON e.instance_id = l.instance_id
ORDER BY l.instance_id
