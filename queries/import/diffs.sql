{% for pr, files in [["pr1", "pr1_test_files"], ["pr2", "anticipation_test_files"]] -%}
{% if not loop.first %}UNION ALL{% endif %}
SELECT i.instance_id, {{ pr }} AS pr, i.repo, c.clone_path, f.{{ pr | safe }}_base_sha AS base_sha, f.{{ pr | safe }}_head_sha AS head_sha
FROM imported i
JOIN imports_to_check c ON c.instance_id = i.instance_id
JOIN import_commits f ON f.instance_id = i.instance_id
WHERE f.{{ pr | safe }}_head_sha IS NOT NULL AND (i.runner IS NULL OR empty(i.{{ files | safe }}))
{% endfor %}
