-- Where the next release takes each row from: the `present` sample, the `last` release, or neither.
-- A row of the last release that has a `reason` stays as it was, and is marked as excluded.
{% set gates = ["exclusions", "rejections", "sample", "statement", "executable", "judged", "candidates"] | select("in", tables) | list %}
{# What a model says can get a chain through these. #}
{% set judged_gates = ["sample", "statement", "judged"] %}
{# These say that a run did not get to a chain, and nothing against it. #}
{% set skipped = "^(over_.*|not_(named|drawn)|before_since|unlikely_cause|attainability_unknown|harness_fault|env_failed_.*|.*_(pending|failed))$" %}
{% macro by_model(row) -%}
coalesce({{ row | identifier }}.statement_writer !~ '^(rules$|reviewer:)' OR {{ row | identifier }}.eligibility_judge !~ '^(rules$|reviewer:)', false)
{%- endmacro %}
{% macro first_reason(gates) -%}
coalesce({% for gate in gates %}{{ gate | identifier }}.reason, {% endfor %}arrow_cast(NULL, 'Utf8'))
{%- endmacro %}
WITH
known AS (
  SELECT
    id AS instance_id, p.instance_id IS NOT NULL AS is_sampled, c.instance_id IS NOT NULL AS may_change,
    -- A run without the model that judged a row knows less of it than the release does.
    {{ by_model("l") }} AND NOT {{ by_model("p") }} AND NOT l.imported AND asked.instance_id IS NULL AS knows_less,
    l.imported AND i.instance_id IS NULL AS was_replaced,
    l.synthetic AND i.instance_id IS NULL AND others.repositories > 0 AS is_demo,
    {{ first_reason(gates) }} AS dropped_for,
    {{ first_reason(gates | reject("in", judged_gates)) }} AS dropped_in_any_case
  FROM (SELECT instance_id AS id FROM present UNION SELECT instance_id FROM last_release)
  CROSS JOIN (SELECT count(*) AS repositories FROM {{ ("repositories" if "repositories" in tables else "instances") | identifier }} WHERE NOT synthetic) others
  LEFT JOIN present p ON p.instance_id = id
  LEFT JOIN last_release l ON l.instance_id = id
  LEFT JOIN matching c ON c.instance_id = id
  LEFT JOIN instances i ON i.instance_id = id
  LEFT JOIN (SELECT instance_id FROM {% if "shortlist" in tables %}shortlist{% else %}instances WHERE false{% endif %}) asked ON asked.instance_id = id
  {% for gate in gates -%}
  LEFT JOIN {{ gate | identifier }} ON {{ gate | identifier }}.instance_id = id
  {% endfor -%}
),
placed AS (
  SELECT *,
    CASE
      WHEN array_has({{ dropped }}, instance_id) THEN 'dropped_on_request'
      WHEN is_sampled THEN NULL
      WHEN {{ fresh }} THEN coalesce(dropped_for, 'no_longer_sampled')
      WHEN was_replaced THEN 'import_replaced'
      WHEN is_demo THEN 'demo'
    END AS gone_for,
    CASE WHEN is_sampled OR NOT may_change THEN NULL WHEN knows_less THEN dropped_in_any_case ELSE dropped_for END AS objection
  FROM known
)
SELECT
  instance_id,
  CASE
    WHEN gone_for IS NOT NULL THEN NULL
    WHEN is_sampled AND ({{ fresh }} OR NOT knows_less) THEN 'present'
    ELSE 'last'
  END AS taken_from,
  coalesce(gone_for, CASE WHEN objection !~ {{ skipped }} THEN objection END) AS reason,
  knows_less AND gone_for IS NULL AND NOT {{ fresh }} AS is_held
FROM placed
ORDER BY instance_id
