-- PR1's tests, after and before it.
{% import "queries/macros/states.sql" as m %}
WITH wanted AS (SELECT *, unnest(['pr1_head', 'pr1_base']) AS state FROM pr1_choices WHERE failure IS NULL)
{{ m.jobs() }}
