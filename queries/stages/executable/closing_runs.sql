-- For chains that got this far: the remaining states, and repeats to find flaky tests.
{% import "queries/macros/states.sql" as m %}
{% set closing = m.STATES | selectattr("closing", "defined") | list %}
WITH wanted AS (
  SELECT c.*, f.overlay_form, states.*, f.ported_patch, w.reworded_patch
  FROM pr1_sets c
  JOIN overlay_forms f ON f.instance_id = c.instance_id
  LEFT JOIN rewordings w ON w.instance_id = c.instance_id
  CROSS JOIN (VALUES
    {%- for s in closing %}{% if not loop.first %},{% endif %}
    {% for tests, _ in s.closing %}({{ s.name }}, {{ tests }}, 1){% if not loop.last %}, {% endif %}{% endfor %}
    {%- endfor %}
    {%- for repeat in range(repeats) %}{% for s in m.STATES if "repeated" in s -%}
    , ({{ s.name }}, NULL, {{ repeat + 2 }})
    {%- endfor %}{% endfor %}
  ) AS states (state, tests_from, attempt)
  WHERE f.ran AND f.held_out > 0 AND (
    -- `test_change` has made one repeat already, where it narrowed or widened the tests.
    attempt > CASE WHEN {{ m.state_has("overlaid") }} THEN 1 ELSE {{ m.column_of("tests", "_attempts") }} END
    {%- for s in closing %}{% for tests, condition in s.closing %}
    OR state = {{ s.name }} AND tests_from = {{ tests }} AND {{ condition | safe }}
    {%- endfor %}{% endfor %})
)
{% set environment -%}
CASE WHEN {{ m.state_has("overlaid") }} THEN pr1_environment ELSE {{ m.column_of("tests", "_environment") }} END
{%- endset %}
{{ m.jobs(environment=environment, tests_from="tests_from", form="overlay_form", attempt="attempt", port=m.column_of("patch", "")) }}
