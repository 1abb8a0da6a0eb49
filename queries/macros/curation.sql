{# `list` without the tests that a reviewer has dropped. The table `curation` is joined as `k`. #}
{% macro kept(list) -%}
CASE WHEN k.dropped_tests IS NULL THEN {{ list | safe }} ELSE array_sort(array_except({{ list | safe }}, k.dropped_tests)) END
{%- endmacro %}

{# Whether that leaves the row `row` without one of the three sets that grade it. #}
{% macro is_emptied(row) -%}
(k.dropped_tests IS NOT NULL AND coalesce(false
  {%- for set in ["FAIL_TO_PASS", "PASS_TO_PASS", "ANTICIPATION_FAIL_TO_PASS"] %}
  OR array_has_all(k.dropped_tests, {{ row | identifier }}.{{ set | identifier }})
  {%- endfor %}, false))
{%- endmacro %}

{# Each dropped test, once for each set of `table` that has it. #}
{% macro dropped(table) -%}
SELECT instance_id, test_set, test_id, 'dropped_by_reviewer' AS reason
FROM (
  SELECT t.instance_id, k.test_id, unnest([
    {%- for set in ["FAIL_TO_PASS", "PASS_TO_PASS", "ANTICIPATION_FAIL_TO_PASS", "PR2_FAIL_TO_PASS", "PR2_PASS_TO_PASS"] %}
    CASE WHEN array_has(t.{{ set | identifier }}, k.test_id) THEN {{ set }} END{% if not loop.last %},{% endif %}
    {%- endfor %}]) AS test_set
  FROM (SELECT instance_id, unnest(dropped_tests) AS test_id FROM curation) k
  JOIN {{ table | identifier }} t ON t.instance_id = k.instance_id
)
WHERE test_set IS NOT NULL
{%- endmacro %}
