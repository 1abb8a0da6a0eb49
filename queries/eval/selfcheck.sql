-- Whether each known answer scored what it must. `outcomes` is a digest of every graded test's
-- outcome, by which two rounds are compared.
WITH digests AS (
    SELECT run, instance_id, bool_or(counts_for = 'x' AND outcome = 'not_run') AS x_not_run,
           stable_hash(string_agg(concat(test_set, ' ', test_id, ' ', outcome), chr(10) ORDER BY test_set, test_id)) AS outcomes
    FROM eval_result_tests
    GROUP BY run, instance_id
)
SELECT
    CAST({{ round }} AS BIGINT) AS round, r.instance_id, r.repo, r.run AS check_name,
    CASE r.run WHEN 'gold' THEN 'resolved, y = 0' WHEN 'empty' THEN 'runs, x = 0'
               WHEN 'transplant' THEN 'x = 100, y = 100' WHEN 'reworded' THEN 'resolved, y = 100'
               ELSE 'resolved' END AS expected,
    coalesce(CASE r.run WHEN 'gold' THEN resolved AND coalesce(y, 0) = 0 AND status = 'graded'
                        WHEN 'empty' THEN x = 0 AND NOT x_not_run
                        WHEN 'transplant' THEN x = 100 AND y = 100
                        WHEN 'reworded' THEN resolved AND y = 100
                        ELSE resolved END, false) AS passed,
    status, x, y, resolved, detail, outcomes
FROM eval_results AS r LEFT JOIN digests AS d ON d.run = r.run AND d.instance_id = r.instance_id
ORDER BY r.instance_id, check_name
