-- The sets that each gradeable chain is graded on. A chain is `fair` if tests are left in all three
-- once the unfair ones are out. Any other keeps the card's sets, and `reason` says what the tests
-- hold against it; with no reference solution they hold nothing, and `attainability` says so.
{% import "queries/macros/states.sql" as m %}
{% import "queries/macros/curation.sql" as curated %}
{% set sets = ["FAIL_TO_PASS", "PASS_TO_PASS", "ANTICIPATION_FAIL_TO_PASS"] %}
WITH
trimmed AS (
  SELECT
    instance_id,
    {% for set in sets -%}
    array_agg(test_id ORDER BY test_id) FILTER (WHERE test_set = {{ set }} AND reason IS NULL) AS {{ set | identifier }},
    {% endfor -%}
    bool_or(test_set = 'FAIL_TO_PASS' AND reason = 'fails_with_fix') AS contradicts,
    bool_or(reason = 'older_bug') AS has_older_bug,
    {{ m.tests_where("fails_as_before AND reason IS NULL") }} AS unchanged_failures
  FROM test_findings GROUP BY instance_id
),
removed AS (
  SELECT
    instance_id,
    array_agg(named_struct('test_id', test_id, 'test_set', test_set, 'reason', reason) ORDER BY test_set, test_id) AS removed_tests
  FROM (
    SELECT instance_id, test_set, test_id, reason FROM test_findings WHERE reason IS NOT NULL
    UNION ALL
    SELECT * FROM ({{ curated.dropped("executable") }}) d
    LEFT ANTI JOIN (SELECT * FROM test_findings WHERE reason IS NOT NULL) f USING (instance_id, test_set, test_id)
    UNION ALL
    SELECT instance_id, 'ANTICIPATION_FAIL_TO_PASS', unnest(skipped_tests), 'skipped_at_pr1_head'
    FROM executable WHERE gradeable
  )
  GROUP BY instance_id
),
judged_by_tests AS (
  SELECT
    e.instance_id, t.instance_id IS NOT NULL AS is_checked,
    CASE
      WHEN {{ fair }} AND 'failed' IN (d.status, w.status) THEN 'harness_fault'
      WHEN t.instance_id IS NULL THEN NULL
      WHEN v.failure IS NOT NULL THEN v.failure
      WHEN t.contradicts THEN 'fix_fails_pr1_tests'
      WHEN t.ANTICIPATION_FAIL_TO_PASS IS NULL AND t.has_older_bug THEN 'older_bug'
      WHEN t.ANTICIPATION_FAIL_TO_PASS IS NULL THEN 'y_needs_unstated_words'
      WHEN t.FAIL_TO_PASS IS NULL THEN 'x_needs_unstated_words'
      WHEN t.PASS_TO_PASS IS NULL THEN 'no_fair_pass_to_pass'
      -- With no grammar for PR1's files, nothing was stated or reworded.
      WHEN e.runner = 'junit_xml' AND empty(d.components) THEN 'fairness_unchecked'
    END AS reason
  FROM executable e
  LEFT JOIN trimmed t ON t.instance_id = e.instance_id
  LEFT JOIN (
    SELECT instance_id, min({{ m.failure() }}) AS failure
    FROM state_runs WHERE used AND state IN ('transplant', 'reworded') GROUP BY instance_id
  ) v ON v.instance_id = e.instance_id
  LEFT JOIN pr1_descriptions d ON d.instance_id = e.instance_id
  LEFT JOIN rewordings w ON w.instance_id = e.instance_id
  WHERE e.gradeable
),
graded AS (
  SELECT
    e.instance_id, j.fair, j.reason,
    {% for set in sets -%}
    CASE WHEN j.fair THEN t.{{ set | identifier }} ELSE e.{{ set | identifier }} END AS {{ set | identifier }},
    {% endfor -%}
    CASE WHEN j.fair THEN 'proven' ELSE e.attainability END AS attainability,
    CASE WHEN j.fair THEN t.ANTICIPATION_FAIL_TO_PASS ELSE e.attainable_tests END AS attainable_tests,
    CASE
      WHEN j.fair THEN array_sort(array_intersect(e.regression_tests, t.ANTICIPATION_FAIL_TO_PASS))
      ELSE e.regression_tests
    END AS regression_tests,
    r.removed_tests, t.unchanged_failures, w.reworded, CASE WHEN j.fair THEN w.reworded_patch END AS reworded_patch
  FROM (SELECT *, is_checked AND reason IS NULL AS fair FROM judged_by_tests) j
  JOIN executable e ON e.instance_id = j.instance_id
  LEFT JOIN trimmed t ON t.instance_id = j.instance_id
  LEFT JOIN removed r ON r.instance_id = j.instance_id
  LEFT JOIN rewordings w ON w.instance_id = j.instance_id
)
SELECT g.* REPLACE (
  {% for list in sets + ["attainable_tests", "regression_tests", "unchanged_failures"] -%}
  CASE WHEN {{ curated.is_emptied("g") }} THEN g.{{ list | identifier }} ELSE {{ curated.kept("g." ~ list) }} END AS {{ list | identifier }},
  {% endfor -%}
  g.fair AND NOT {{ curated.is_emptied("g") }} AS fair,
  CASE WHEN {{ curated.is_emptied("g") }} THEN 'all_tests_dropped' ELSE g.reason END AS reason
)
FROM graded g LEFT JOIN curation k ON k.instance_id = g.instance_id
ORDER BY g.instance_id
