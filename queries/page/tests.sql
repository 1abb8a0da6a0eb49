-- The first of each chain's graded tests, with their outcome in each state that was run.
{% set has_outcomes = "test_outcomes" in tables and "executable" in tables -%}
WITH
sets AS (
  SELECT instance_id, FAIL_TO_PASS AS x, ANTICIPATION_FAIL_TO_PASS AS y FROM instances
  {% if has_outcomes -%}
  UNION ALL
  SELECT instance_id, FAIL_TO_PASS, CASE WHEN empty(ANTICIPATION_FAIL_TO_PASS) THEN PR2_FAIL_TO_PASS ELSE ANTICIPATION_FAIL_TO_PASS END
  FROM executable WHERE instance_id NOT IN (SELECT instance_id FROM instances)
  {% endif -%}
),
shown AS (
  {% for set, change in [["x", "pr1"], ["y", "pr2"]] -%}
  {% if not loop.first %}UNION ALL{% endif %}
  SELECT instance_id, {{ change }} AS change, cardinality({{ set | safe }}) AS out_of,
         unnest(array_slice({{ set | safe }}, 1, 20)) AS test_id
  FROM sets
  {% endfor -%}
)
{% if has_outcomes -%}
SELECT s.instance_id, change, out_of, s.test_id, array_agg([o.state, o.outcome] ORDER BY o.state) AS outcomes
FROM shown s
LEFT JOIN test_outcomes o ON o.instance_id = s.instance_id AND o.test_id = s.test_id AND o.tests_from = change AND o.attempt = 1
GROUP BY 1, 2, 3, 4
{% else -%}
SELECT * FROM shown
{% endif -%}
ORDER BY instance_id, change, test_id
