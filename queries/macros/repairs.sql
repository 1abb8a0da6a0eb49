{# For pipelines/parts/repairs.toml, and those who read its tables. `pr` is "pr1" or "pr2". #}

{# The name of a round's table. #}
{% macro of_round(name, round) -%}
{{ (name ~ ("_" ~ round if round > 1 else "")) | identifier }}
{%- endmacro %}

{# What a model is shown of each head for which no recipe, and no earlier proposal, passed its trial. #}
{% macro unsolved(pr, round=1) -%}
{% import "queries/macros/judges.sql" as m -%}
SELECT
  e.instance_id, d.runner,
  array_to_string(array_concat(e.tried{% for earlier in range(1, round) %}, r{{ earlier }}.tried{% endfor %}), chr(10)) AS tried,
  {% if round > 1 %}r{{ round - 1 }}{% else %}e{% endif %}.log_end, e.manifests
FROM {{ pr | safe }}_environments e JOIN pr1_diffs d ON d.instance_id = e.instance_id
{%- for earlier in range(1, round) %}
JOIN {{ of_round(pr ~ "_repaired_environments", earlier) }} r{{ earlier }}
  ON r{{ earlier }}.instance_id = e.instance_id AND r{{ earlier }}.status = 'rejected'
{%- endfor %}
WHERE {{ repair_environments }} AND {{ m.is_asked("e.instance_id", models, judge_only) }}
  AND e.log_end IS NOT NULL AND NOT empty(e.tried)
ORDER BY e.instance_id
{%- endmacro %}

{# The input of `environment` for each proposal. #}
{% macro proposed(pr, round=1) -%}
SELECT
  s.instance_id, s.repo, s.{{ pr | safe }}_head_sha AS sha, d.runner, d.test_files, s.clone_path, s.synthetic,
  p.changes AS proposal, p.model AS proposed_by
FROM {{ of_round(pr ~ "_proposals", round) }} p
JOIN selected s ON s.instance_id = p.instance_id
JOIN {{ pr | safe }}_diffs d ON d.instance_id = p.instance_id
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
  LEFT JOIN (
    {%- for round in [1, 2, 3] %}{% if not loop.first %} UNION ALL{% endif %}
    SELECT instance_id, environment, install_cmd, status FROM {{ of_round(pr ~ "_repaired_environments", round) }}
    {%- endfor %}
  ) r ON r.instance_id = e.instance_id AND r.status = 'done'
)
{%- else -%}
{{ pr | safe }}_environments
{%- endif %}
{%- endmacro %}
