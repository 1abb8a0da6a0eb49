-- The chains that have their turn: those of this wave and of earlier ones, and any that --only
-- names. One chain of each fix stands for it while the tests look for its cause.
SELECT
  * EXCLUDE (score, has_turn),
  {{ locate_causes }} AND has_turn
    AND row_number() OVER (PARTITION BY repo, pr2_head_sha ORDER BY NOT has_turn, score DESC NULLS LAST, instance_id) = 1
    AS stands_for_fix
FROM (
  SELECT
    j.instance_id, j.repo, j.pr1_base_sha, j.pr1_head_sha, j.pr2_base_sha, j.pr2_head_sha, j.forced, j.score,
    coalesce(e.was_likeliest, false) OR w.instance_id IS NOT NULL AS has_turn
  FROM judged j
  LEFT JOIN earlier_chains e ON e.instance_id = j.instance_id
  LEFT JOIN wave w ON w.instance_id = j.instance_id
  -- A suspect that has since been cleared still leads the tests to the cause that they found.
    WHERE j.kept OR e.was_likeliest
        AND array_has((SELECT array_agg(pr2_head_sha) FROM earlier_chains WHERE was_validated AND mining_evidence IS NULL), j.pr2_head_sha)
) JOIN (SELECT repo, clone_path, synthetic FROM repositories) USING (repo)
WHERE forced OR has_turn
ORDER BY instance_id
