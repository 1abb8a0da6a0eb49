-- How each release of a `lineage` differs from the one before, newest first, for the card.
SELECT
  c.release AS version, change, count(*) AS "rows", array_to_string(columns, ', ') AS "in the columns", why,
  string_agg(instance_id, ', ' ORDER BY instance_id) AS instances
FROM release_changes c JOIN releases r ON r.name = c.release
LEFT JOIN (SELECT instance_id AS exported FROM instances) ON exported = instance_id
WHERE array_has({{ lineage }}, c.release) AND (change = 'went' OR exported IS NOT NULL)
GROUP BY r.snapshot, 1, 2, 4, 5
ORDER BY r.snapshot DESC, 2, 4, 5
