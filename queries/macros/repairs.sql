{# For pipelines/parts/repairs.toml, and those who read its tables. `pr` is "pr1" or "pr2". #}

{# What a model is shown of each head for which no recipe passed its trial. #}
{% macro unsolved(pr) -%}
SELECT e.instance_id, d.runner, array_to_string(e.tried, chr(10)) AS tried, e.log_end, e.manifests
FROM {{ pr | safe }}_environments e JOIN pr1_diffs d ON d.instance_id = e.instance_id
WHERE {{ repair_environments and (models | length) > 0 }} AND e.log_end IS NOT NULL AND NOT empty(e.tried)
ORDER BY e.instance_id
{%- endmacro %}

{# The input of `environment` for each proposal. #}
{% macro proposed(pr) -%}
SELECT
  s.instance_id, s.repo, s.{{ pr | safe }}_head_sha AS sha, d.runner, s.clone_path, s.synthetic,
  p.changes AS proposal, p.model AS proposed_by
FROM {{ pr | safe }}_proposals p
JOIN selected s ON s.instance_id = p.instance_id
JOIN pr1_diffs d ON d.instance_id = p.instance_id
WHERE p.status = 'done' AND NOT empty(p.changes)
ORDER BY s.instance_id
{%- endmacro %}

{# Each chain's environment: the repaired one if that passed its trial, and else the inferred one. #}
{% macro environments(pr) -%}
{% if repair_environments is defined and repair_environments and models -%}
(
  SELECT
    e.instance_id, coalesce(r.environment, e.environment) AS environment,
    coalesce(r.install_cmd, e.install_cmd) AS install_cmd, coalesce(r.status, e.status) AS status,
    CASE WHEN r.instance_id IS NULL THEN e.reason END AS reason
  FROM {{ pr | safe }}_environments e
  LEFT JOIN {{ pr | safe }}_repaired_environments r ON r.instance_id = e.instance_id AND r.status = 'done'
)
{%- else -%}
{{ pr | safe }}_environments
{%- endif %}
{%- endmacro %}
