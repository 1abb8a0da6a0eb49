-- The input of `test_change` for `pr` of each of `chains` that has an environment.
{% import "queries/macros/repairs.sql" as repairs %}
SELECT
  c.instance_id, c.clone_path, c.synthetic, e.environment, d.runner, d.test_files, d.wider_test_files, d.touched_names,
  {% if pr == "pr1" %}d.other_test_files{% else %}true AS is_fix{% endif %},
  c.{{ pr | safe }}_base_sha AS base_sha, c.{{ pr | safe }}_head_sha AS source_sha
FROM {{ chains | identifier }} c
JOIN {{ (prefix ~ "_diffs") | identifier }} d ON d.instance_id = c.instance_id
JOIN {% if prefix == pr %}{{ repairs.environments(pr) }}{% else %}{{ (prefix ~ "_environments") | identifier }}{% endif %} e
  ON e.instance_id = c.instance_id
WHERE e.status = 'done'
ORDER BY c.instance_id
