-- For chains not yet proven: a ported fix, and PR2's test hunks in place of whole files.
{% import "queries/macros/states.sql" as m %}
WITH
unproven AS (
  SELECT
    c.*, t.uncollected, p.patch AS ported_patch,
    u.instance_id IS NULL OR p.patch IS NOT NULL AS has_fix
  FROM pr1_sets c
  JOIN {{ m.trials(m.all_of(["held_out_runs", "transplant_runs"])) }} t ON t.instance_id = c.instance_id
  LEFT JOIN unported u ON u.instance_id = c.instance_id
  LEFT JOIN ports p ON p.instance_id = c.instance_id
  WHERE t.attained < t.held_out OR NOT t.ran
),
wanted AS (
  SELECT * FROM unproven
  CROSS JOIN (VALUES ('transplant', 'files'), ('held_out', 'hunks'), ('transplant', 'hunks')) AS tries (state, form)
  WHERE CASE
    WHEN form = 'files' THEN ported_patch IS NOT NULL
    WHEN state = 'held_out' THEN has_fix OR uncollected > 0
    ELSE has_fix
  END
)
{{ m.jobs(form="form", port="ported_patch") }}
