{# Whether a model was named, or a second one. #}
{% macro has_model(models, position=1) %}{{ (models | length) >= position }}{% endmacro %}

{# A change's title and body as one text. #}
{% macro text_of(change) -%}
concat_ws(chr(10) || chr(10), {{ change | safe }}.title, nullif({{ change | safe }}.body, ''))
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
