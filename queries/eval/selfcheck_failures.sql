-- The instances that failed the self-check's `round`, in the form of the table `exclusions`.
-- One that met only faults of the harness has no `reason`, and is not excluded.
SELECT instance_id,
       'selfcheck_' || first_value(check_name ORDER BY check_name <> 'gold', check_name)
           FILTER (WHERE status <> 'harness_fault') AS reason,
       string_agg(
           concat(check_name, ': expected ', expected, '; found ', status, ', x = ' || round(x, 1),
                  ', y = ' || round(y, 1), CASE WHEN NOT resolved THEN ', not resolved' END, ': ' || detail),
           chr(10) ORDER BY check_name
       ) AS detail
FROM selfchecks
WHERE round = {{ round }} AND NOT passed
GROUP BY instance_id
ORDER BY instance_id
