{# Whether a model was named, or a second one. #}
{% macro has_model(models, position=1) %}{{ (models | length) >= position }}{% endmacro %}

{# A change's title and body as one text. #}
{% macro text_of(change) -%}
concat_ws(chr(10) || chr(10), {{ change | safe }}.title, nullif({{ change | safe }}.body, ''))
{%- endmacro %}

{# The chains that a model is paid to write statements for: not those that the tests found unfair. #}
{% macro worth_asking() -%}
(SELECT instance_id FROM fair_sets WHERE reason IS NULL)
{%- endmacro %}

{# PR1's statement as an agent gets it. #}
{% macro with_interface(statement, interface) -%}
{{ statement | safe }} || coalesce(repeat(chr(10), 2) || '## Interface' || repeat(chr(10), 2) || {{ interface | safe }}, '')
{%- endmacro %}

{# Why a stage's row has no answer, such as 'eligibility_pending'; null if it has one or was not asked. #}
{% macro unanswered(stage) -%}
CASE WHEN {{ stage | safe }}.status <> 'done' THEN {{ stage }} || '_' || {{ stage | safe }}.status END
{%- endmacro %}

{# A row per corrected chain: for each verdict its value, and VERDICT_judge and VERDICT_note. #}
{% macro corrected(verdicts) -%}
(SELECT instance_id
  {%- for verdict in verdicts %},
    max(value) FILTER (WHERE verdict = {{ verdict }}) AS {{ verdict | identifier }},
    max(reviewer) FILTER (WHERE verdict = {{ verdict }}) AS {{ (verdict ~ "_judge") | identifier }},
    max(note) FILTER (WHERE verdict = {{ verdict }}) AS {{ (verdict ~ "_note") | identifier }}
  {%- endfor %}
  FROM corrections GROUP BY instance_id)
{%- endmacro %}
