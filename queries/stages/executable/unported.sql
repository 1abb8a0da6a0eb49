-- The chains whose fix has to be ported to PR1's head before they can be proven.
SELECT s.*, t.detail AS conflict
FROM selected s JOIN transplant_runs t ON t.instance_id = s.instance_id
WHERE t.state_status = 'transplant_does_not_apply'
ORDER BY s.instance_id
