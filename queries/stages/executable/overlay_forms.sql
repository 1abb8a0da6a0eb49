-- The form in which each chain's held-out tests are overlaid, here and in grading.
{% import "queries/macros/states.sql" as m %}
-- Hunks are taken only if they do better: they run where whole files do not, come nearer to a
-- proof, or let the tests be collected.
WITH ranked AS (
  SELECT *, row_number() OVER (
    PARTITION BY instance_id
    ORDER BY ran DESC, attained > 0 AND attained = held_out DESC, attained > 0 DESC, uncollected, form
  ) AS place
  FROM {{ m.trials(m.all_of(["held_out_runs", m.merged_runs(), "second_try_runs"])) }}
)
SELECT
  r.instance_id, r.form AS overlay_form, r.ran, r.held_out, r.attained,
  p.patch AS ported_patch, p.origin AS port_origin
FROM ranked r
LEFT JOIN ports p ON p.instance_id = r.instance_id
WHERE r.place = 1
ORDER BY r.instance_id
