-- The last version of the statement of `pr`, with the verdicts on that version. Until a model has
-- written one, it is the change's own text.
{% import "queries/macros/judges.sql" as m %}
{% set draft, review, repair, rereview = [pr ~ "_draft", pr ~ "_review", pr ~ "_repair", pr ~ "_rereview"] %}
SELECT
  t.instance_id,
  coalesce({{ repair | safe }}.statement, {{ draft | safe }}.statement, t.text) AS statement,
  t.raw,
  coalesce({{ draft | safe }}.model, 'rules') AS writer,
  {{ repair | safe }}.statement IS NOT NULL AS repaired,
  {{ review | safe }}.{{ code | identifier }} AS original_code,
  {% for verdict in [code] + also %}
  CASE
    WHEN {{ repair | safe }}.statement IS NULL THEN {{ review | safe }}.{{ verdict | identifier }}
    ELSE {{ rereview | safe }}.{{ verdict | identifier }}
  END AS {{ verdict | identifier }},
  {% endfor %}
  coalesce({{ m.unanswered(draft) }}, {{ m.unanswered(repair) }}) AS text_pending,
  coalesce({{ m.unanswered(review) }}, {{ m.unanswered(rereview) }}) AS review_pending
FROM {{ (pr ~ "_text") | identifier }} t
{% for stage in [draft, review, repair, rereview] %}
LEFT JOIN {{ stage | safe }} ON {{ stage | safe }}.instance_id = t.instance_id
{% endfor %}
ORDER BY t.instance_id
