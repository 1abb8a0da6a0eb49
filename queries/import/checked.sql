-- `imported`, with what was found for each row and, in `not_ready`, why it cannot be graded.
WITH
passes AS (
  SELECT instance_id, pr, array_agg(test['test_id']) AS passed
  FROM (SELECT instance_id, pr, unnest(tests) AS test FROM import_gold)
  WHERE test['outcome'] = 'passed' GROUP BY 1, 2
),
-- SWE-bench's logs give SymPy's tests by their bare names, and cut other ids at the first space.
spellings AS (
  SELECT instance_id, test_id, unnest([test_id, split_part(test_id, ' ', 1), regexp_replace(test_id, '^.*::', '')]) AS spelling
  FROM (SELECT instance_id, unnest(passed) AS test_id FROM passes WHERE pr = 'pr1')
),
respelt AS (
  SELECT
    g.instance_id
    {%- for set in ["FAIL_TO_PASS", "PASS_TO_PASS"] %},
    array_sort(array_distinct(array_agg(coalesce(s.test_id, g.given)) FILTER (WHERE test_set = {{ set }}))) AS {{ set | identifier }}
    {%- endfor %}
  FROM (
    SELECT instance_id, 'FAIL_TO_PASS' AS test_set, unnest(FAIL_TO_PASS) AS given FROM imported
    UNION ALL SELECT instance_id, 'PASS_TO_PASS', unnest(PASS_TO_PASS) FROM imported
  ) g
  JOIN imports_to_check c ON c.instance_id = g.instance_id AND c.made_head IS NOT NULL
  LEFT JOIN spellings s ON s.instance_id = g.instance_id AND s.spelling = g.given
  GROUP BY g.instance_id
),
given AS (
  SELECT i.* REPLACE (
    coalesce(r.FAIL_TO_PASS, i.FAIL_TO_PASS) AS FAIL_TO_PASS,
    coalesce(array_except(r.PASS_TO_PASS, r.FAIL_TO_PASS), i.PASS_TO_PASS) AS PASS_TO_PASS
  )
  FROM imported i LEFT JOIN respelt r ON r.instance_id = i.instance_id
),
tried AS (
  SELECT
    c.instance_id, c.pr, c.runner, c.test_files, c.patch, e.install_cmd, g.test_cmd,
    coalesce(c.environment, e.environment) AS environment, coalesce(p.passed, {{ [] }}) AS passed,
    CASE
      WHEN empty(must_pass) THEN 'empty_reward_set'
      WHEN c.runner IS NULL OR NOT coalesce(cardinality(c.test_files) > 0, false) THEN concat('no_tests: ', c.pr)
      WHEN c.pr = 'pr2' AND c.image IS NOT NULL THEN NULL
      WHEN g.instance_id IS NULL THEN concat('no_environment: ', c.pr, ': ', e.reason)
      WHEN g.status <> 'done' THEN concat('gold_not_run: ', c.pr, ': ', g.reason)
      WHEN g.state_status <> 'ran' THEN concat('gold_fails: ', c.pr, ': ', g.state_status)
      WHEN NOT array_has_all(coalesce(p.passed, {{ [] }}), must_pass)
      THEN concat('gold_fails: ', c.pr, ': ', array_except(must_pass, coalesce(p.passed, {{ [] }}))[1], ' does not pass')
    END AS fault
  FROM (
    SELECT c.* REPLACE (coalesce(r.FAIL_TO_PASS, c.must_pass) AS must_pass)
    FROM import_changes c LEFT JOIN respelt r ON r.instance_id = c.instance_id
  ) c
  LEFT JOIN import_environments e ON e.instance_id = c.instance_id AND e.pr = c.pr
  LEFT JOIN import_gold g ON g.instance_id = c.instance_id AND g.pr = c.pr
  LEFT JOIN passes p ON p.instance_id = c.instance_id AND p.pr = c.pr
),
found AS (
  SELECT
    i.instance_id AS id, c.clone_path AS clone, f.pr1_base_sha AS base1, f.pr1_head_sha AS head1,
    f.pr2_base_sha AS base2, f.pr2_head_sha AS head2, one.runner AS found_runner, one.patch AS gold,
    one.test_files AS files1, two.test_files AS files2, one.environment AS environment1, two.environment AS environment2,
    one.install_cmd AS found_install_cmd, one.test_cmd AS found_test_cmd,
    -- A test that the gold patch fails on this machine cannot be held against an agent.
    CASE WHEN one.fault IS NULL THEN array_except(i.PASS_TO_PASS, one.passed) END AS gold_fails,
    CASE
      WHEN c.instance_id IS NULL THEN i.not_ready
      WHEN c.clone_path IS NULL THEN concat('no_clone: ', c.error)
      WHEN f.status <> 'done' THEN f.reason
      WHEN coalesce(one.fault, two.fault) IS NOT NULL THEN coalesce(one.fault, two.fault)
      WHEN NOT empty(i.PASS_TO_PASS) AND NOT array_has_any(one.passed, i.PASS_TO_PASS)
      THEN 'gold_fails: pr1: no test of PASS_TO_PASS passes'
    END AS verdict
  FROM given i
  LEFT JOIN imports_to_check c ON c.instance_id = i.instance_id
  LEFT JOIN import_commits f ON f.instance_id = i.instance_id
  LEFT JOIN tried one ON one.instance_id = i.instance_id AND one.pr = 'pr1'
  LEFT JOIN tried two ON two.instance_id = i.instance_id AND two.pr = 'pr2'
)
SELECT given.* REPLACE (
  clone AS clone_path, verdict AS not_ready,
  {% for column, found in [
    ["base_commit", "base1"], ["pr1_base_sha", "base1"], ["pr1_head_sha", "head1"], ["pr2_base_sha", "base2"],
    ["pr2_head_sha", "head2"], ["runner", "found_runner"], ["patch", "gold"], ["pr1_test_files", "files1"],
    ["anticipation_test_files", "files2"], ["pr1_environment", "environment1"], ["pr2_environment", "environment2"],
  ] -%}
  coalesce({{ found | safe }}, {{ column | safe }}) AS {{ column | safe }},
  {% endfor -%}
  coalesce(install_cmd, found_install_cmd) AS install_cmd, coalesce(test_cmd, found_test_cmd) AS test_cmd,
  CASE WHEN verdict IS NULL THEN array_except(PASS_TO_PASS, gold_fails) ELSE PASS_TO_PASS END AS PASS_TO_PASS,
  CASE WHEN verdict IS NULL THEN array_union(p2p_excluded_gold_fail, gold_fails) ELSE p2p_excluded_gold_fail END
    AS p2p_excluded_gold_fail
)
FROM given JOIN found ON id = instance_id
ORDER BY instance_id
