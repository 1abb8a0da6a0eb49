-- Every verdict of every judge, one to a row. A question whose answer is prose, or is still pending,
-- has one row with a null verdict. Usage stands on the first row of each question, so it can be summed.
WITH asked AS (
  {% for stage in (stages if models else stages[:1]) %}
  {% if not loop.first %}UNION ALL{% endif %}
  SELECT
    instance_id, {{ stage }} AS stage, answers, model, rubric, rubric_hash, rationale,
    prompt_tokens, completion_tokens, truncated, status, reason
  FROM {{ stage | identifier }}
  {% endfor %}
),
opened AS (
  SELECT *, unnest(range(1, greatest(CAST(cardinality(answers) AS BIGINT), 1) + 1)) AS place FROM asked
)
SELECT
  instance_id, stage, answers[place]['name'] AS verdict, answers[place]['value'] AS value, model AS judge,
  rubric, rubric_hash, rationale,
  CASE WHEN place = 1 THEN prompt_tokens END AS prompt_tokens,
  CASE WHEN place = 1 THEN completion_tokens END AS completion_tokens,
  truncated, status, reason
FROM opened
{% for stage in ["rule_verdicts", "validated_rules"] %}{% for verdict in ["eligibility", "attribution"] %}
UNION ALL BY NAME
SELECT
  instance_id, {{ stage }} AS stage, {{ verdict }} AS verdict, {{ verdict | identifier }} AS value,
  'rules' AS judge, rationale, 'done' AS status
FROM {{ stage | identifier }}
WHERE {{ verdict | identifier }} IS NOT NULL
{% endfor %}{% endfor %}
UNION ALL BY NAME
SELECT instance_id, 'corrections' AS stage, verdict, value, reviewer AS judge, note AS rationale, 'done' AS status
FROM corrections
ORDER BY instance_id, stage, verdict
