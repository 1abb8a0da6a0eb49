-- The statements that leak, with the words that do. A reviewer's own words are never cut.
SELECT
  s.instance_id, s.statement,
  array_concat(
    coalesce(l.leaked_names, {{ [] }}),
    [CASE WHEN one.fairness LIKE 'leaks%' THEN one.passage END, CASE WHEN two.fairness LIKE 'leaks%' THEN two.passage END]
  ) AS passages
FROM pr1_curated s
JOIN leaks l ON l.instance_id = s.instance_id
LEFT JOIN fairness_1 one ON one.instance_id = s.instance_id
LEFT JOIN fairness_2 two ON two.instance_id = s.instance_id
WHERE NOT s.is_edited AND (NOT empty(l.leaked_names) OR one.fairness LIKE 'leaks%' OR two.fairness LIKE 'leaks%')
  -- Deleting words cures nothing else, and there is one repair: it waits for every judge.
  AND coalesce(one.status = 'done' AND regexp_like(one.fairness, '^(clean|leaks)'), one.status IS NULL)
  AND coalesce(two.status = 'done' AND regexp_like(two.fairness, '^(clean|leaks)'), two.status IS NULL)
ORDER BY s.instance_id
