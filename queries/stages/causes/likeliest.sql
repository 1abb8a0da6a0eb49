-- The chains within --limit: the likeliest of each repository, those that once were, and any that
-- --only names. One chain of each fix stands for it while the tests look for its cause.
SELECT
  * EXCLUDE (place, was_likeliest),
  {{ locate_causes }} AND (was_likeliest OR NOT forced)
    AND row_number() OVER (PARTITION BY repo, pr2_head_sha ORDER BY forced AND NOT was_likeliest, place) = 1 AS stands_for_fix
FROM (
  SELECT
    instance_id, repo, pr1_base_sha, pr1_head_sha, pr2_base_sha, pr2_head_sha, forced,
    coalesce(was_likeliest, false) AS was_likeliest,
    row_number() OVER (PARTITION BY repo ORDER BY score DESC NULLS LAST, instance_id) AS place
  FROM judged LEFT JOIN earlier_chains USING (instance_id) WHERE kept
) JOIN (SELECT repo, clone_path, synthetic FROM repositories) USING (repo)
WHERE forced OR was_likeliest {% if not only %}OR {{ limit }} = 0 OR place <= {{ limit }}{% endif %}
ORDER BY instance_id
