-- The statement of `pr`, or a reviewer's in its place. Verdicts on the one say nothing of the other.
{% import "queries/macros/judges.sql" as m %}
{% set review, text = [pr ~ "_edit_review", "k." ~ edited] %}
{% macro edited_or(column, value) -%}
CASE WHEN {{ text | safe }} IS NULL THEN s.{{ column | identifier }} ELSE {{ value | safe }} END AS {{ column | identifier }}
{%- endmacro %}
SELECT
  s.* REPLACE (
    {{ edited_or("statement", text) }},
    {{ edited_or("writer", "k.statement_writer") }},
    {{ edited_or("repaired", "false") }},
    {% for verdict in verdicts %}{{ edited_or(verdict, review ~ "." ~ verdict) }},{% endfor %}
    {{ edited_or("text_pending", "NULL") }},
    {{ edited_or("review_pending", m.unanswered(review)) }}
  ),
  {{ text | safe }} IS NOT NULL AS is_edited
FROM {{ (pr ~ "_statements") | identifier }} s
LEFT JOIN curation k ON k.instance_id = s.instance_id
LEFT JOIN {{ review | identifier }} ON {{ review | identifier }}.instance_id = s.instance_id
ORDER BY s.instance_id
