-- Why rows that stay in a split can no longer be graded.
{% import "queries/macros/reports.sql" as r %}
SELECT
  exclusion_reason AS reason, count(*) AS chains,
  CASE
    WHEN exclusion_reason = 'no_pr1_failure' THEN 'the tests that failed before PR1 proved flaky'
    WHEN exclusion_reason = 'pr1_f2p_zero' THEN 'every test of PR1 passes without it'
    WHEN exclusion_reason = 'pr1_p2p_zero' THEN 'no test passes both before and after PR1'
    WHEN exclusion_reason = 'pr2_not_fail_to_pass' THEN 'every test of PR2 passes without it'
    WHEN exclusion_reason = 'passes_at_pr1_head' THEN 'PR1 already passes the held-out tests'
    WHEN exclusion_reason = 'no_longer_mined' THEN 'the last run did not find it'
    WHEN exclusion_reason LIKE 'env_failed%' THEN 'no environment in which its tests run'
    WHEN exclusion_reason LIKE 'selfcheck%' THEN 'it failed a check of the harness'
    ELSE 'dropped by the gate of that name'
  END AS meaning
FROM {{ r.rows_of(split | default("test")) }}
WHERE excluded
GROUP BY exclusion_reason
ORDER BY chains DESC, reason
