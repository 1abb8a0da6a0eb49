{# Over a row of `instances`: a hash of all that decides its score, which is what the agent is told,
   what it starts from, and which tests run where. #}
{% macro hash(prefix="") -%}
stable_hash(concat_ws(chr(31)
  {%- for column in [
    "problem_statement", "pr2_problem_statement", "base_commit", "pr1_head_sha", "pr2_base_sha", "pr2_head_sha",
    "overlay_form", "runner", "pr1_environment", "pr2_environment", "test_timeout", "timeout", "memory_mb",
  ] %},
  coalesce(CAST({{ prefix | safe }}{{ column | identifier }} AS VARCHAR), '')
  {%- endfor %}
  {%- for list in [
    "FAIL_TO_PASS", "PASS_TO_PASS", "ANTICIPATION_FAIL_TO_PASS", "PR2_FAIL_TO_PASS", "PR2_PASS_TO_PASS",
    "pr1_test_files", "anticipation_test_files",
  ] %},
  coalesce(array_to_string(array_sort({{ prefix | safe }}{{ list | identifier }}), chr(30)), '')
  {%- endfor %}
  {#- Null where all tests run, and so no part of the hash. #}
  {%- for list in ["pr1_selected_tests", "pr2_selected_tests", "anticipation_selected_tests"] %},
  {{ list }} || nullif(array_to_string(array_sort({{ prefix | safe }}{{ list | identifier }}), chr(30)), '')
  {%- endfor %}))
{%- endmacro %}

{# Over a row of `instances`: what an agent is given in the mode that the SQL expression `mode` names. #}
{% macro statement(mode) -%}
CASE {{ mode | safe }}
  WHEN 'direct' THEN pr2_problem_statement
  WHEN 'told' THEN nullif(problem_statement, '') || {{ "\n\n## A case to get right\n\n"
    ~ "An earlier solution of the task above turned out to miss a case, which was later described as follows. "
    ~ "That solution is not in this repository. Do the task so that this case works too.\n\n" }} || nullif(pr2_problem_statement, '')
  ELSE problem_statement
END
{%- endmacro %}
