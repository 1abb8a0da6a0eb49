-- Each change of each row whose commits were found, and the tests that its gold patch must pass.
{% for pr, patch, files, tests in [
  ["pr1", "patch", "pr1_test_files", "FAIL_TO_PASS"],
  ["pr2", "anticipation_patch", "anticipation_test_files", "ANTICIPATION_FAIL_TO_PASS"],
] -%}
{% if not loop.first %}UNION ALL{% endif %}
SELECT
  i.instance_id, {{ pr }} AS pr, i.repo, c.clone_path,
  f.{{ pr | safe }}_base_sha AS base_sha, f.{{ pr | safe }}_head_sha AS head_sha,
  coalesce(i.{{ patch | safe }}, d.patch) AS patch, i.{{ tests | safe }} AS must_pass,
  CASE WHEN empty(i.{{ files | safe }}) THEN d.test_files ELSE i.{{ files | safe }} END AS test_files,
  i.{{ pr | safe }}_selected_tests AS only_tests,
  coalesce(i.runner, d.runner) AS runner, i.{{ pr | safe }}_environment AS environment,
  CASE WHEN i.pr1_environment IS NOT NULL AND i.pr2_environment IS NOT NULL THEN c.image END AS image
FROM imported i
JOIN imports_to_check c ON c.instance_id = i.instance_id
JOIN import_commits f ON f.instance_id = i.instance_id
LEFT JOIN import_diffs d ON d.instance_id = i.instance_id AND d.pr = {{ pr }}
WHERE f.{{ pr | safe }}_head_sha IS NOT NULL
{% endfor %}
