-- The chains that are dropped on a reviewer's word. That holds for an imported or released copy too.
SELECT instance_id, min(reason) AS reason
FROM (
  SELECT g.instance_id, g.reason
  FROM (SELECT instance_id, reason FROM judged UNION ALL SELECT instance_id, reason FROM statement) g
  JOIN corrections c ON c.instance_id = g.instance_id
  WHERE g.reason IN (c.value, c.verdict || '_' || c.value) OR c.verdict = 'clarity_score' AND g.reason = 'unclear'
  UNION ALL
  SELECT instance_id, 'rejected_by_reviewer' FROM curation WHERE decision = 'reject'
)
GROUP BY instance_id
ORDER BY instance_id
