{# Over a row of `instances`: a hash of all that decides its score, which is what the agent is told,
   what it starts from, and which tests run where. #}
{% macro hash() -%}
stable_hash(concat_ws(chr(31)
  {%- for column in [
    "problem_statement", "pr2_problem_statement", "base_commit", "pr1_head_sha", "pr2_base_sha", "pr2_head_sha",
    "overlay_form", "runner", "pr1_environment", "pr2_environment", "test_timeout", "timeout", "memory_mb",
  ] %},
  coalesce(CAST({{ column | identifier }} AS VARCHAR), '')
  {%- endfor %}
  {%- for list in [
    "FAIL_TO_PASS", "PASS_TO_PASS", "ANTICIPATION_FAIL_TO_PASS", "PR2_FAIL_TO_PASS", "PR2_PASS_TO_PASS",
    "pr1_test_files", "anticipation_test_files",
  ] %},
  coalesce(array_to_string(array_sort({{ list | identifier }}), chr(30)), '')
  {%- endfor %}
  {#- Null where all tests run, and so no part of the hash. #}
  {%- for list in ["pr1_selected_tests", "pr2_selected_tests", "anticipation_selected_tests"] %},
  {{ list }} || nullif(array_to_string(array_sort({{ list | identifier }}), chr(30)), '')
  {%- endfor %}))
{%- endmacro %}
