-- Where the next release takes each row from: the `present` sample, the `last` release, or neither.
-- A row of the last release that has a `reason` stays as it was, and is marked as excluded.
{% set gates = ["exclusions", "sample", "statement", "executable", "judged", "candidates"] | select("in", tables) | list %}
{# These say that a run did not get to a chain, and nothing against it. #}
{% set skipped = "^(over_.*|not_(named|drawn)|unlikely_cause|attainability_unknown|harness_fault|env_failed_.*|.*_(pending|failed))$" %}
WITH
known AS (
  SELECT
    id AS instance_id, p.instance_id IS NOT NULL AS is_sampled,
    -- A run without the model that judged a row knows less of it than the release does.
    coalesce(l.eligibility_judge !~ '^(rules$|reviewer:)' AND p.eligibility_judge = 'rules', false) AS knows_less,
    l.imported AND i.instance_id IS NULL AS was_replaced,
    l.synthetic AND i.instance_id IS NULL AND others.repositories > 0 AS is_demo,
    coalesce({% for gate in gates %}{{ gate | identifier }}.reason, {% endfor %}i.exclusion_reason) AS dropped_for
  FROM (SELECT instance_id AS id FROM present UNION SELECT instance_id FROM last_release)
  CROSS JOIN (SELECT count(*) AS repositories FROM {{ ("repositories" if "repositories" in tables else "instances") | identifier }} WHERE NOT synthetic) others
  LEFT JOIN present p ON p.instance_id = id
  LEFT JOIN last_release l ON l.instance_id = id
  LEFT JOIN instances i ON i.instance_id = id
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
    END AS gone_for
  FROM known
)
SELECT
  instance_id,
  CASE
    WHEN gone_for IS NOT NULL THEN NULL
    WHEN is_sampled AND ({{ fresh }} OR NOT knows_less) THEN 'present'
    ELSE 'last'
  END AS taken_from,
  coalesce(gone_for, CASE WHEN NOT is_sampled AND dropped_for !~ {{ skipped }} THEN dropped_for END) AS reason
FROM placed
ORDER BY instance_id
