-- Each fix's tests, after and before it.
{% import "queries/macros/states.sql" as m %}
WITH wanted AS (
  SELECT
    l.*, d.runner, d.test_files AS pr1_test_files, d.test_files AS anticipation_test_files, e.environment,
    unnest(['pr2_head', 'pr2_base']) AS state
  FROM likeliest l
  JOIN fix_diffs d ON d.instance_id = l.instance_id
  JOIN fix_environments e ON e.instance_id = l.instance_id
  WHERE e.status = 'done'
)
{{ m.jobs(environment="environment") }}
