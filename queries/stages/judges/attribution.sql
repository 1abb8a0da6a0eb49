-- Attribution is asked only where it can still decide something.
SELECT d.*
FROM dossiers d
JOIN shortlist s ON s.instance_id = d.instance_id
JOIN eligibility e ON e.instance_id = d.instance_id
LEFT JOIN corrections k ON k.instance_id = d.instance_id AND k.verdict = 'eligibility'
WHERE s.forced OR (array_has({{ traced }}, s.mining_category) AND coalesce(k.value, e.eligibility) = 'clean')
ORDER BY d.instance_id
