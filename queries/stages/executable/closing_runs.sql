-- For chains that got this far: the remaining states, and repeats to find flaky tests.
{% import "queries/macros/states.sql" as m %}
WITH wanted AS (
  SELECT c.*, f.overlay_form, states.*,
    CASE WHEN state = 'reworded' THEN w.reworded_patch ELSE f.ported_patch END AS ported_patch
  FROM pr2_sets c
  JOIN overlay_forms f ON f.instance_id = c.instance_id
  LEFT JOIN rewordings w ON w.instance_id = c.instance_id
  CROSS JOIN (VALUES
    ('before_pr1', 'pr2', 1), ('transplant', 'pr1', 1), ('reworded', 'pr1', 1), ('reworded', 'pr2', 1)
    {%- for repeat in range(repeats) %}{% for state in ["pr1_head", "pr1_base", "pr2_head", "pr2_base", "held_out"] -%}
    , ({{ state }}, NULL, {{ repeat + 2 }})
    {%- endfor %}{% endfor %}
  ) AS states (state, tests_from, attempt)
  WHERE f.ran AND f.held_out > 0 AND (state <> 'transplant' OR f.attained > 0)
    AND (state <> 'reworded' OR w.reworded_patch IS NOT NULL)
)
{{ m.jobs(
  environment="CASE WHEN state LIKE 'pr2%' THEN pr2_environment ELSE pr1_environment END",
  tests_from="tests_from", form="overlay_form", attempt="attempt", port="ported_patch",
) }}
