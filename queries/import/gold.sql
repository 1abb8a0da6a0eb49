-- Each gold patch on its base, with its own tests. Without PR2's patch, its head stands in.
SELECT
  c.instance_id, c.pr, c.clone_path, c.runner, c.test_files, c.only_tests, c.patch,
  CASE WHEN c.patch IS NULL AND c.pr = 'pr2' THEN head_sha ELSE base_sha END AS source_sha, head_sha AS restore_sha,
  {% if base_image is defined %}c.image,{% endif %}
  coalesce(c.environment, e.environment) AS environment
FROM import_changes c
LEFT JOIN import_environments e ON e.instance_id = c.instance_id AND e.pr = c.pr
WHERE coalesce(c.environment, e.environment) IS NOT NULL AND c.runner IS NOT NULL AND NOT empty(c.test_files)
  -- PR2 has an environment of its own, which says nothing of the image that the row is graded in.
  AND (c.pr = 'pr1' OR c.image IS NULL)
ORDER BY c.instance_id, c.pr
