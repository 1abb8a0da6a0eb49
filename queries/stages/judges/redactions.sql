-- The statements that leak or mislead, with the words that do. A reviewer's own words are never cut.
{% import "queries/macros/fairness.sql" as fairness %}
WITH verdict AS (
  SELECT
    instance_id,
    array_agg(passage ORDER BY judge) FILTER (WHERE fairness LIKE 'leaks%') AS passages,
    bool_and(status = 'done' AND regexp_like(fairness, '^(clean|leaks)')) AS only_leaks
  FROM ({{ fairness.first_verdicts() }})
  GROUP BY instance_id
)
SELECT * FROM (
  SELECT
    s.instance_id, s.statement,
    array_concat(coalesce(l.leaked_names, {{ [] }}), coalesce(v.passages, {{ [] }}), coalesce(r.passages, {{ [] }})) AS passages
  FROM pr1_curated s
  JOIN leaks l ON l.instance_id = s.instance_id
  LEFT JOIN verdict v ON v.instance_id = s.instance_id
  LEFT JOIN remedies r ON r.instance_id = s.instance_id
  -- There is one repair, so it waits for every judge, and for a remedy for whatever else they found.
  WHERE NOT s.is_edited AND (v.only_leaks IS NOT FALSE OR r.instance_id IS NOT NULL)
)
WHERE NOT empty(passages)
ORDER BY instance_id
