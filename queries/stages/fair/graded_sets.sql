-- `fair_sets`, less the tests that a remedy takes out.
SELECT f.* REPLACE (
  {% for list in ["FAIL_TO_PASS", "ANTICIPATION_FAIL_TO_PASS", "attainable_tests", "regression_tests", "unchanged_failures"] -%}
  CASE
    WHEN r.unfair_tests IS NULL THEN f.{{ list | identifier }} ELSE array_sort(array_except(f.{{ list | identifier }}, r.unfair_tests))
  END AS {{ list | identifier }},
  {% endfor -%}
  CASE
    WHEN r.removed_tests IS NULL THEN f.removed_tests
    WHEN f.removed_tests IS NULL THEN r.removed_tests
    ELSE array_concat(f.removed_tests, r.removed_tests)
  END AS removed_tests
)
FROM fair_sets f LEFT JOIN remedied r ON r.instance_id = f.instance_id
ORDER BY f.instance_id
