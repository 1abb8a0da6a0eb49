{# What the fairness judges read of each statement in the table `statements`, with the tests of the table `sets`. #}
{% macro tasks(statements, sets) -%}
{% import "queries/macros/judges.sql" as m -%}
SELECT
  s.instance_id, {{ m.with_interface("s.statement", "pr1.interface") }} AS statement,
  pr1.patch AS pr1_patch, pr1.test_patch AS pr1_test_patch,
  pr2.description AS pr2_text, pr2.patch AS pr2_patch, pr2.test_patch AS pr2_test_patch,
  f.FAIL_TO_PASS AS pr1_tests, f.ANTICIPATION_FAIL_TO_PASS AS held_out_tests,
  f.attainability, f.regression_tests, f.unchanged_failures, f.removed_tests
FROM {{ statements | identifier }} s
JOIN pr1_material pr1 ON pr1.instance_id = s.instance_id
JOIN pr2_material pr2 ON pr2.instance_id = s.instance_id
JOIN {{ sets | identifier }} f ON f.instance_id = s.instance_id
{%- endmacro %}

{# A row for each fairness judge that was asked about a task as it was first written. #}
{% macro first_verdicts() -%}
SELECT instance_id, 1 AS judge, status, fairness, passage, rationale FROM fairness_1
UNION ALL
SELECT instance_id, 2 AS judge, status, fairness, passage, rationale FROM fairness_2
{%- endmacro %}
