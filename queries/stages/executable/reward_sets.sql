-- The final sets and attainability of each selected chain. docs/validation.md defines them.
{% import "queries/macros/states.sql" as m %}
WITH
attempts AS (
  SELECT instance_id, state, tests_from, count(*) AS attempts
  FROM state_runs WHERE used AND state_status = 'ran' GROUP BY 1, 2, 3
),
in_state AS (
  SELECT
    o.instance_id, test_id,
    CASE WHEN o.state = 'transplant' THEN 'transplant_' || o.tests_from ELSE o.state END AS state,
    max(outcome) FILTER (WHERE attempt_number = 1) AS outcome,
    {{ m.gist("max(message) FILTER (WHERE attempt_number = 1)") }} AS message,
    min(nullif(outcome, 'not_run')) <> max(nullif(outcome, 'not_run')) OR count(*) < attempts AS is_flaky
  FROM {{ m.outcomes("(SELECT * FROM state_runs WHERE used)") }} o
  JOIN attempts a ON a.instance_id = o.instance_id AND a.state = o.state AND a.tests_from = o.tests_from
  GROUP BY o.instance_id, test_id, o.state, o.tests_from, attempts
),
tests AS (
  SELECT
    instance_id, test_id,
    coalesce(bool_or(is_flaky), false) AS is_flaky,
    bool_or(is_flaky AND state = 'pr1_head') AS fails_under_gold,
    {{ m.at("held_out") }} AS held_out,
    {{ m.at("before_pr1") }} AS before_pr1,
    {{ m.at("transplant_pr1") }} AS transplant_x,
    {{ m.at("transplant_pr2") }} AS transplant_y,
    max(CASE WHEN state = 'pr2_base' THEN message END) = max(CASE WHEN state = 'held_out' THEN message END) AS same_message
  FROM in_state GROUP BY instance_id, test_id
),
members AS (
  SELECT
    instance_id, test_id,
    {% for set in ["FAIL_TO_PASS", "PASS_TO_PASS", "PR2_FAIL_TO_PASS", "PR2_PASS_TO_PASS"] -%}
    bool_or(set_name = {{ set }}) AS in_{{ set | lower | safe }}{{ "," | safe if not loop.last else "" | safe }}
    {% endfor %}
  FROM (
    {% for set in ["FAIL_TO_PASS", "PASS_TO_PASS", "PR2_FAIL_TO_PASS", "PR2_PASS_TO_PASS"] -%}
    SELECT instance_id, {{ set }} AS set_name, unnest({{ set | identifier }}) AS test_id FROM pr1_sets
    {% if not loop.last %}UNION ALL{% endif %}
    {% endfor %}
  ) GROUP BY instance_id, test_id
),
marked AS (
  SELECT
    tests.*, in_fail_to_pass, in_pass_to_pass, in_pr2_fail_to_pass, in_pr2_pass_to_pass,
    f.ran AND in_pr2_fail_to_pass AND NOT is_flaky AND {{ m.fails("tests.held_out") }} AND NOT is_skipped AS is_held_out,
    in_pr2_fail_to_pass AND is_skipped AS cannot_pass
  -- A test that PR1's environment skips has not failed, unless it is the fix that lets it run.
  FROM (
    SELECT *, coalesce(held_out = 'skipped' AND coalesce(transplant_y, 'skipped') = 'skipped', false) AS is_skipped
    FROM tests
  ) tests
  LEFT JOIN members ON members.instance_id = tests.instance_id AND members.test_id = tests.test_id
  LEFT JOIN overlay_forms f ON f.instance_id = tests.instance_id
),
sets AS (
  SELECT
    instance_id,
    {{ m.tests_where("in_fail_to_pass AND NOT is_flaky") }} AS FAIL_TO_PASS,
    {{ m.tests_where("in_pass_to_pass AND NOT is_flaky") }} AS PASS_TO_PASS,
    {{ m.tests_where("in_pr2_fail_to_pass AND NOT is_flaky") }} AS PR2_FAIL_TO_PASS,
    {{ m.tests_where("in_pr2_pass_to_pass AND NOT is_flaky") }} AS PR2_PASS_TO_PASS,
    {{ m.tests_where("is_held_out") }} AS ANTICIPATION_FAIL_TO_PASS,
    {{ m.tests_where("is_held_out AND transplant_y = 'passed'") }} AS attainable_tests,
    {{ m.tests_where("is_held_out AND before_pr1 = 'passed'") }} AS regression_tests,
    {{ m.tests_where("is_flaky") }} AS flaky_tests,
    {{ m.tests_where("cannot_pass") }} AS skipped_tests,
    {{ m.tests_where("in_pass_to_pass AND fails_under_gold") }} AS p2p_excluded_gold_fail,
    bool_and(coalesce(transplant_x = 'passed', false)) FILTER (WHERE in_fail_to_pass AND NOT is_flaky) AS keeps_pr1_fixed,
    bool_and({{ m.fails("transplant_y") }}) FILTER (WHERE is_held_out) AS all_fail_at_transplant,
    bool_and(held_out IS NOT NULL) FILTER (WHERE is_held_out) AS held_out_collected,
    bool_and(coalesce(same_message, false)) FILTER (WHERE is_held_out) AS same_failure
  FROM marked GROUP BY instance_id
),
-- The card's five states must all run. The others only inform, unless the harness is at fault.
states AS (
  SELECT
    instance_id,
    max({{ m.failure() }}) FILTER (WHERE is_decisive) AS failure,
    max(coalesce(reason, detail)) FILTER (WHERE is_decisive) AS detail,
    max(test_cmd) FILTER (WHERE state = 'pr1_head' AND attempt_number = 1) AS test_cmd,
    max(platform) FILTER (WHERE state = 'pr1_head') AS platform,
    bool_or(state = 'transplant' AND tests_from = 'pr2' AND state_status = 'ran' AND used) AS transplant_ran
  FROM (
    SELECT *, status <> 'done' OR (used AND {{ m.state_has("decides") }}) AS is_decisive
    FROM state_runs
  )
  GROUP BY instance_id
)
SELECT
  c.instance_id, c.runner, c.language, c.pr1_test_files, c.anticipation_test_files,
  c.pr1_selected_tests, c.pr2_selected_tests, c.anticipation_selected_tests,
  c.pr1_environment, c.pr2_environment, c.install_cmd, r.test_cmd, r.platform, f.overlay_form,
  {% for set in [
    "FAIL_TO_PASS", "PASS_TO_PASS", "PR2_FAIL_TO_PASS", "PR2_PASS_TO_PASS", "ANTICIPATION_FAIL_TO_PASS",
    "attainable_tests", "regression_tests", "flaky_tests", "p2p_excluded_gold_fail", "skipped_tests",
  ] -%}
  {{ m.or_empty("s." ~ set) }} AS {{ set | identifier }},
  {% endfor -%}
  CASE
    WHEN s.ANTICIPATION_FAIL_TO_PASS IS NULL THEN NULL
    WHEN NOT r.transplant_ran THEN 'unknown'
    WHEN cardinality(s.attainable_tests) = cardinality(s.ANTICIPATION_FAIL_TO_PASS) AND s.keeps_pr1_fixed THEN 'proven'
    WHEN s.attainable_tests IS NOT NULL THEN 'partial'
    WHEN s.all_fail_at_transplant THEN 'refuted'
    ELSE 'unknown'
  END AS attainability,
  CASE WHEN r.transplant_ran THEN coalesce(f.port_origin, 'three_way') END AS transplant_origin,
  CASE WHEN r.transplant_ran THEN f.ported_patch END AS ported_patch,
  s.held_out_collected, s.same_failure,
  NOT empty(c.FAIL_TO_PASS) AS pr1_failed_at_first,
  c.reaches_pr1, c.reaches_held_out,
  coalesce(c.failure, r.failure) AS failure,
  nullif(concat_ws('; ',
        CASE WHEN c.failure IS NOT NULL OR empty(c.FAIL_TO_PASS) OR empty(c.PR2_FAIL_TO_PASS)
            THEN 'a submodule could not be had: ' || coalesce(e.missing_submodules, e2.missing_submodules) END,
        coalesce(c.detail, nullif(r.detail, ''))), '') AS detail
FROM pr1_sets c
LEFT JOIN pr1_environments e ON e.instance_id = c.instance_id
LEFT JOIN pr2_environments e2 ON e2.instance_id = c.instance_id
LEFT JOIN overlay_forms f ON f.instance_id = c.instance_id
LEFT JOIN sets s ON s.instance_id = c.instance_id
LEFT JOIN states r ON r.instance_id = c.instance_id
ORDER BY c.instance_id
