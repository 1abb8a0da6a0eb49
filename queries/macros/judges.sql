{# Whether a model was named, or a second one. #}
{% macro has_model(models, position=1) %}{{ (models | length) >= position }}{% endmacro %}

{# Whether models are asked about the chain in column `id`. #}
{% macro is_asked(id, models, judge_only) -%}
({{ has_model(models) }}{% if judge_only %} AND array_has({{ judge_only }}, {{ id | safe }}){% endif %})
{%- endmacro %}

{# A change's title and body as one text. #}
{% macro text_of(change) -%}
concat_ws(chr(10) || chr(10), {{ change | safe }}.title, nullif({{ change | safe }}.body, ''))
{%- endmacro %}

{# The chains that a model is paid to write statements for: not those that the tests found unfair. #}
{% macro worth_asking() -%}
(SELECT instance_id FROM fair_sets WHERE reason IS NULL)
{%- endmacro %}

{# PR1's statement as an agent gets it. A reviewer's may have the interface already. #}
{% macro with_interface(statement, interface) -%}
{% set section = "'## Interface' || repeat(chr(10), 2) || " ~ interface -%}
{{ statement | safe }} || CASE
  WHEN strpos({{ statement | safe }}, rtrim({{ section | safe }}, chr(10))) = 0 THEN repeat(chr(10), 2) || {{ section | safe }} ELSE ''
END
{%- endmacro %}

{# Why a stage's row has no answer, such as 'eligibility_pending'; null if it has one or was not asked. #}
{% macro unanswered(stage) -%}
CASE WHEN {{ stage | safe }}.status <> 'done' THEN {{ stage }} || '_' || {{ stage | safe }}.status END
{%- endmacro %}

{# A row per corrected chain: for each verdict its value, and VERDICT_judge and VERDICT_note. To accept
   a chain is to find that PR2 mends a fault of PR1's. #}
{% macro corrected(verdicts) -%}
(SELECT instance_id
  {%- for verdict in verdicts %}
  {%- set implied = {"eligibility": "clean", "attribution": "A"}[verdict] | default(none) %}
  {%- for column, end in [["value", ""], ["reviewer", "_judge"], ["note", "_note"]] %},
    coalesce(max({{ column | safe }}) FILTER (WHERE verdict = {{ verdict }})
    {%- if implied %},
      max({{ implied if column == "value" else column | safe }}) FILTER (WHERE verdict = 'decision' AND value = 'accept')
    {%- endif %}) AS {{ (verdict ~ end) | identifier }}
  {%- endfor %}{% endfor %}
  FROM corrections GROUP BY instance_id)
{%- endmacro %}
