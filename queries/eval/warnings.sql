-- What the reader of a run's scores should know before believing them.
WITH counted AS (
    SELECT count(*) FILTER (WHERE status = 'harness_fault') AS faults,
           min(concat(instance_id, ': ', detail)) FILTER (WHERE status = 'harness_fault') AS fault,
           count(*) FILTER (WHERE coalesce(x, y) IS NOT NULL AND resolved IS NULL) AS doubts,
           count(*) FILTER (WHERE status = 'missing') AS missing,
           count(*) FILTER (WHERE exit_code <> 0) AS crashes,
           min(concat(agent_log, ': ', detail)) FILTER (WHERE exit_code <> 0) AS crash,
           count(*) FILTER (WHERE detail LIKE 'stopped at a limit of its own%') AS capped,
           min(concat(instance_id, ': ', detail)) FILTER (WHERE detail LIKE 'stopped at a limit of its own%') AS cap,
           count(*) FILTER (WHERE status = 'tests_timed_out') AS slow_states,
           count(*) FILTER (WHERE NOT empty(exposed_copies)) AS exposed,
           min(exposed_copies[1]) AS copy
    FROM eval_results
)
SELECT warning
FROM (
    SELECT unnest([
        CASE WHEN faults > 0 THEN concat(
            faults, ' result(s) have no score, through no fault of the agent, and are left out of the means; ',
            '--retry-failed tries them again. The first is ', fault) END,
        CASE WHEN unfair + unchecked > 0 THEN concat(
            unfair, ' instance(s) were found unfair and ', unchecked, ' were not checked for fairness, ',
            'so a right solution may lose score there; --split fair leaves them out') END,
        CASE WHEN unsampled > 0 THEN concat(
            unsampled, ' instance(s) are fair by their tests but not in the sample, so their statements may be too thin ',
            'or may leak; `foresight show ID` gives the reason') END,
        CASE WHEN doubts > 0 THEN concat(
            doubts, ' result(s) have their X and Y, but whether they are resolved hangs on a flaky test; ',
            'result_tests.in_doubt names it') END,
        CASE WHEN flaky > 0 THEN concat(
            flaky, ' test(s) of X or Y passed only at a second run, and count as passed; result_tests.in_doubt names them') END,
        CASE WHEN missing > 0 THEN concat(
            missing, ' prediction(s) are missing and score 0; --split and --only cover fewer instances') END,
        CASE WHEN crashes > 0 THEN concat(
            'the agent failed ', crashes, ' time(s) after it had begun, and is scored on what it left; ',
            '--retry-failed gives it those turns again. The first is in ', crash) END,
        CASE WHEN capped > 0 THEN concat(
            'a limit of its own ended the agent''s turn ', capped, ' time(s), and it is scored on what it left; ',
            'raise that limit in its command. The first is ', cap) END,
        CASE WHEN slow_tests + slow_states > 0 THEN concat(
            slow_tests, ' test(s) and ', slow_states, ' whole test run(s) timed out and count as failed; ',
            '--set eval_states.test_timeout=N and eval_states.timeout=N raise the limits') END,
        CASE WHEN exposed > 0 THEN concat(
            'on ', exposed, ' instance(s) the agent could read another version of the project, such as ', copy,
            '; see results.exposed_copies') END
    ]) AS warning
    FROM counted
    CROSS JOIN (
        SELECT count(*) FILTER (WHERE outcome = 'timed_out') AS slow_tests,
               count(*) FILTER (WHERE outcome = 'passed' AND in_doubt) AS flaky
        FROM eval_result_tests
    )
    CROSS JOIN (
        SELECT count(*) FILTER (WHERE NOT fair) AS unfair, count(*) - count(fair) AS unchecked,
               count(*) FILTER (WHERE fair AND is_unsampled) AS unsampled
        FROM (SELECT DISTINCT instance_id, fair, is_unsampled FROM eval_tasks)
    )
)
WHERE warning IS NOT NULL
