-- The patch that stands in for a chain's three-way merge: a person's or a model's where the merge
-- conflicts, and else the graft.
SELECT instance_id, patch, origin
FROM (
  SELECT p.*, 1 AS preference FROM ported_patches p JOIN unported u ON u.instance_id = p.instance_id
  UNION ALL
  SELECT instance_id, patch, origin, 2 FROM grafts WHERE status = 'done'
)
QUALIFY row_number() OVER (PARTITION BY instance_id ORDER BY preference) = 1
ORDER BY instance_id
