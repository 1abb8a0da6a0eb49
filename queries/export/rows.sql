-- The rows of one split, in the dataset's columns. The export writes lists as JSON, times as text,
-- and adds `eval_script`.
SELECT
  * EXCLUDE (clone_path, not_ready, imported, in_sample, verified, splits) REPLACE (repo = {{ demo }} AS synthetic),
  pr_comments IS NOT NULL OR linked_issues IS NOT NULL AS discussion_fetched,
  -- What SWE-bench's harness reads besides.
  docker_image AS image,
  coalesce(substr(stable_hash(pr1_environment), 1, 12), '') AS version,
  '' AS hints_text,
  -- It reads the lines `[PASSED] id` that `eval_script` prints, whatever an id holds.
  'parse_log_jest_json' AS log_parser,
  'pass_and_fail' AS eval_type
FROM instances
WHERE array_has(splits, {{ split }})
ORDER BY instance_id
