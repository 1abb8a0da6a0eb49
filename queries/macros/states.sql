{# Shared by the stages of pipelines/parts/executable.toml. docs/validation.md defines the terms. #}

{# Every state, in the report's order. Its tree is the commit `source`, given the tests and runner configuration of
   `restore` as a graded patch is, with `patch` applied, and with PR2's tests on top if it is `overlaid`. It runs
   the `tests` of a change in that change's environment, or in PR1's if overlaid. A chain is lost if a
   state that `decides` gives no outcomes. closing_runs.sql runs each state that has `closing`, for the
   tests and under the condition given there, and repeats those that are `repeated`. #}
{% set STATES = [
  {"name": "pr1_base_own", "source": "pr1_base", "tests": "pr1", "decides": true},
  {"name": "pr1_base", "source": "pr1_base", "restore": "pr1_head", "tests": "pr1", "decides": true, "repeated": true},
  {"name": "pr1_head", "source": "pr1_head", "tests": "pr1", "decides": true, "repeated": true},
  {"name": "before_pr1", "source": "pr1_base", "restore": "pr1_head", "tests": "pr2", "overlaid": true,
   "closing": [["pr2", "true"]]},
  {"name": "held_out", "source": "pr1_head", "tests": "pr2", "overlaid": true, "decides": true, "repeated": true},
  {"name": "transplant", "source": "pr1_head", "patch": "ported_patch", "or_merged": true, "tests": "pr2", "overlaid": true,
   "closing": [["pr1", "attained > 0"]]},
  {"name": "reworded", "source": "pr1_head", "patch": "reworded_patch", "tests": "pr2", "overlaid": true,
   "closing": [["pr1", "reworded_patch IS NOT NULL"], ["pr2", "reworded_patch IS NOT NULL"]]},
  {"name": "pr2_base_own", "source": "pr2_base", "tests": "pr2", "decides": true},
  {"name": "pr2_base", "source": "pr2_base", "restore": "pr2_head", "tests": "pr2", "decides": true, "repeated": true},
  {"name": "pr2_head", "source": "pr2_head", "tests": "pr2", "decides": true, "repeated": true},
  {"name": "pr2_base_alone", "source": "pr2_base", "restore": "pr2_head", "tests": "pr2"},
  {"name": "pr2_head_alone", "source": "pr2_head", "tests": "pr2"},
] %}

{# Whether the row's `state` has the attribute `key`. #}
{% macro state_has(key) -%}
state IN ({% for s in STATES if key in s %}{{ s.name }}{% if not loop.last %}, {% endif %}{% endfor %})
{%- endmacro %}

{# Where `state` stands in STATES. #}
{% macro place_of(state) -%}
CASE {{ state | safe }} {% for s in STATES %}WHEN {{ s.name }} THEN {{ loop.index }} {% endfor %}END
{%- endmacro %}

{# The column that the row's `state` names in its attribute `key`, with `suffix` added. #}
{% macro column_of(key, suffix) -%}
CASE state {% for s in STATES if key in s %}WHEN {{ s.name }} THEN {{ (s[key] ~ suffix) | identifier }} {% endfor %}END
{%- endmacro %}

{# The input of `run_tests` for each row of the relation `wanted`: a chain's columns, and `state`.
   The arguments are SQL expressions over that row. #}
{% macro jobs(environment="pr1_environment", tests_from="NULL", form="'files'", attempt="1", port="NULL") %}
SELECT
  instance_id, state, tests_from, form, attempt AS attempt_number,
  clone_path, synthetic, environment, runner, attempt,
  CASE tests_from WHEN 'pr1' THEN pr1_test_files ELSE anticipation_test_files END AS test_files,
  CASE
    WHEN tests_from = 'pr1' THEN pr1_selected_tests
    WHEN {{ state_has("overlaid") }} THEN anticipation_selected_tests
    ELSE pr2_selected_tests
  END AS only_tests,
  CASE WHEN tests_from = 'pr2' AND state <> 'pr2_head' AND NOT {{ state_has("patch") }} THEN hanging_tests END AS hanging_tests,
  {{ column_of("source", "_sha") }} AS source_sha,
  CASE WHEN {{ state_has("patch") }} THEN port END AS patch,
  CASE WHEN {{ state_has("or_merged") }} AND port IS NULL THEN pr2_base_sha END AS transplant_base_sha,
  CASE WHEN {{ state_has("or_merged") }} AND port IS NULL THEN pr2_head_sha END AS transplant_head_sha,
  {{ column_of("restore", "_sha") }} AS restore_sha,
  CASE WHEN form IS NOT NULL THEN pr2_base_sha END AS overlay_base_sha,
  CASE WHEN form IS NOT NULL THEN pr2_head_sha END AS overlay_sha,
  form AS overlay_form
FROM (
  SELECT *, CASE WHEN {{ state_has("overlaid") }} AND tests_from = 'pr2' THEN overlaid_as END AS form
  FROM (
    SELECT
      instance_id, state, repo, runner, pr1_test_files, anticipation_test_files,
      pr1_selected_tests, pr2_selected_tests, anticipation_selected_tests, hanging_tests,
      pr1_base_sha, pr1_head_sha, pr2_base_sha, pr2_head_sha,
      {{ environment | safe }} AS environment,
      coalesce({{ tests_from | safe }}, CASE state {% for s in STATES %}WHEN {{ s.name }} THEN {{ s.tests }} {% endfor %}END) AS tests_from,
      {{ form | safe }} AS overlaid_as,
      {{ attempt | safe }} AS attempt,
      arrow_cast({{ port | safe }}, 'Utf8') AS port
    FROM wanted
  )
) JOIN (SELECT repo, clone_path, synthetic FROM repositories) USING (repo)
-- Neighbours share an environment and a warm cache, and a chain's states finish together.
ORDER BY instance_id, attempt, state
{% endmacro %}

{% macro all_of(tables) -%}
({% for table in tables %}SELECT * FROM {{ table | safe }}{% if not loop.last %} UNION ALL {% endif %}{% endfor %})
{%- endmacro %}

{# One row per test of each run in `runs`. A state that failed has no outcomes. #}
{% macro outcomes(runs) -%}
(
  SELECT
    instance_id, state, tests_from, form, attempt_number, test['test_id'] AS test_id,
    test['file'] AS file, test['outcome'] AS outcome, test['message'] AS message
  FROM (
    SELECT instance_id, state, tests_from, form, attempt_number, unnest(tests) AS test
    FROM {{ runs | safe }} WHERE state_status = 'ran'
  )
)
{%- endmacro %}

{# In a group of one test's outcomes: its outcome in `state`, or null if it was not collected. #}
{% macro at(state) -%}
max(CASE WHEN state = {{ state }} THEN outcome END)
{%- endmacro %}

{# A test that the runner never reached says nothing. Skipped and missing ones have not passed. #}
{% macro fails(outcome) -%}
coalesce({{ outcome | safe }}, 'missing') NOT IN ('passed', 'not_run')
{%- endmacro %}

{# What two runs of one failure have in common: the first line, unless it is only a heading. Stacks,
   addresses and temporary files differ from run to run, and places in a file from commit to commit. #}
{% macro gist(message) -%}
regexp_replace(
  CASE
    WHEN regexp_like({{ message | safe }}, '^[^\n]*(:[ \t]*\n|expect\(|--- FAIL)') THEN {{ message | safe }}
    ELSE split_part({{ message | safe }}, chr(10), 1)
  END,
  '\n\s+at .*|\(\d+\) panicked|0x[0-9a-f]+|\.[a-z]+(?::[0-9]+){1,2}|/tmp/\S+', '', 'g')
{%- endmacro %}

{% macro tests_where(condition) -%}
array_agg(test_id ORDER BY test_id) FILTER (WHERE {{ condition | safe }})
{%- endmacro %}

{% macro or_empty(list) -%}
coalesce({{ list | safe }}, arrow_cast([], 'List(Utf8)'))
{%- endmacro %}

{# Why a run has no outcomes, as an exclusion reason; null if it has them. #}
{% macro failure() -%}
CASE WHEN status <> 'done' THEN 'harness_fault' WHEN state_status <> 'ran' THEN state || '_' || state_status END
{%- endmacro %}

{# Whether later states are still worth running for a row whose `sets` must not be empty. #}
{% macro alive(sets, stop_early) -%}
(failure IS NULL{% if stop_early %}{% for set in sets %} AND NOT empty({{ set | safe }}){% endfor %}{% endif %})
{%- endmacro %}

{# The runs of the three-way merge, for the chains in which no port has taken its place. #}
{% macro merged_runs() -%}
(SELECT * FROM transplant_runs WHERE instance_id NOT IN (SELECT instance_id FROM ports))
{%- endmacro %}

{# For each chain and overlay form in `runs`, counts of PR2's fail-to-pass tests: those `held_out`,
   those of them `attained` by the transplant, and those `uncollected` at PR1's head. #}
{% macro trials(runs) -%}
(
  SELECT
    run.instance_id, run.form, ran,
    count(*) FILTER (WHERE {{ fails("held") }}) AS held_out,
    array_agg(fixed.test_id ORDER BY fixed.test_id) FILTER (WHERE {{ fails("held") }}) AS held_out_tests,
    count(*) FILTER (WHERE {{ fails("held") }} AND transplanted = 'passed') AS attained,
    count(*) FILTER (WHERE held IS NULL) AS uncollected
  FROM (
    SELECT instance_id, form, coalesce(state_status = 'ran', false) AS ran
    FROM {{ runs | safe }} WHERE state = 'held_out'
  ) run
  JOIN (SELECT instance_id, unnest(PR2_FAIL_TO_PASS) AS test_id FROM pr1_sets) fixed
    ON fixed.instance_id = run.instance_id
  LEFT JOIN (
    SELECT instance_id, form, test_id, {{ at("held_out") }} AS held, {{ at("transplant") }} AS transplanted
    FROM {{ outcomes(runs) }} GROUP BY instance_id, form, test_id
  ) test ON test.instance_id = run.instance_id AND test.form = run.form AND test.test_id = fixed.test_id
  GROUP BY run.instance_id, run.form, ran
)
{%- endmacro %}

{# Each run in the table `changes` of `test_change`, which were of `pr`, in the columns of `run_tests`. #}
{% macro runs_of(changes, pr) -%}
SELECT
  instance_id, {{ pr ~ "_" }} || run['side'] AS state, {{ pr }} AS tests_from, arrow_cast(NULL, 'Utf8') AS form,
  run['attempt'] AS attempt_number,
  {% for column in ["state_status", "detail", "tests", "collection_errors", "missing_files", "seconds", "platform", "test_cmd", "log"] -%}
  run[{{ column }}] AS {{ column | identifier }},
  {% endfor -%}
  status, reason
FROM (SELECT instance_id, status, reason, unnest(runs) AS run FROM {{ changes | identifier }} WHERE status = 'done')
{%- endmacro %}

{# Joins to the chains `c` the diff `d`, environment `e`, runs `r` and sets `s` of `pr`. #}
{% macro with_change(pr, environments) %}
  LEFT JOIN {{ pr | safe }}_diffs d ON d.instance_id = c.instance_id
  LEFT JOIN {{ environments }} e ON e.instance_id = c.instance_id
  LEFT JOIN {{ pr | safe }}_runs r ON r.instance_id = c.instance_id
  LEFT JOIN {{ change_sets(pr) }} s ON s.instance_id = c.instance_id
{%- endmacro %}

{# Over those: why the chain is lost, if it is. #}
{% macro failure_and_detail(pr) -%}
coalesce(
      c.failure, CASE WHEN e.status <> 'done' THEN {{ "env_failed_" ~ pr }} WHEN r.status <> 'done' THEN 'harness_fault' END, s.failure
    ) AS failure,
    coalesce(c.detail, e.reason, r.reason, s.detail) AS detail
{%- endmacro %}

{# One change's two sets, from its first runs, and why they cannot be trusted if they cannot. #}
{% macro change_sets(pr) -%}
{% set runs = "first_runs" | safe %}
(
  WITH
  first_runs AS (SELECT * FROM {{ pr | safe }}_states WHERE attempt_number = 1 AND NOT ends_with(state, '_alone')),
  tests AS (
    SELECT
      instance_id, test_id, max(file) AS file, {{ at(pr ~ "_head") }} AS head,
      coalesce({{ at(pr ~ "_base") }}, {{ at(pr ~ "_base_own") }}) AS base
    FROM {{ outcomes(runs) }} GROUP BY instance_id, test_id
  ),
  broken_files AS (
    SELECT instance_id, error['file'] AS file, error['message'] AS error
    FROM (SELECT instance_id, unnest(collection_errors) AS error FROM first_runs WHERE state = {{ pr ~ "_base_own" }})
  ),
  sets AS (
    SELECT
      instance_id,
      {{ tests_where("base <> 'passed' AND base <> 'not_run' OR base IS NULL") }} AS fail_to_pass,
      {{ tests_where("base = 'passed'") }} AS pass_to_pass,
      {{ tests_where("base = 'timed_out'") }} AS hanging,
      min(error) AS base_error
    FROM tests
    LEFT JOIN (SELECT instance_id, file, min(error) AS error FROM broken_files GROUP BY 1, 2) USING (instance_id, file)
    WHERE head = 'passed' GROUP BY instance_id
  ),
  states AS (
    SELECT instance_id, max({{ failure() }}) AS failed_state, max(coalesce(reason, detail)) AS cause
    FROM {{ runs }} GROUP BY instance_id
  ),
  unloaded AS (
    SELECT instance_id AS chain, min(error['message']) AS head_error
    FROM (SELECT instance_id, unnest(collection_errors) AS error FROM first_runs WHERE state = {{ pr ~ "_head" }})
    GROUP BY instance_id
  )
  SELECT
    states.instance_id, hanging,
    -- Beside a failed state, every test that passes at the head would look fixed.
    CASE WHEN failed_state IS NULL AND base_error IS NULL THEN fail_to_pass END AS fail_to_pass,
    CASE WHEN failed_state IS NULL AND base_error IS NULL THEN pass_to_pass END AS pass_to_pass,
    CASE
      WHEN failed_state IS NOT NULL THEN failed_state
      WHEN sets.instance_id IS NULL THEN {{ "env_failed_" ~ pr }}
      WHEN base_error IS NOT NULL THEN {{ pr ~ "_base_broken" }}
    END AS failure,
    CASE
      WHEN failed_state IS NOT NULL THEN cause
      WHEN sets.instance_id IS NULL THEN concat_ws(': ', 'no chosen test passes at the head', head_error)
      ELSE base_error
    END AS detail
  FROM states LEFT JOIN sets USING (instance_id) LEFT JOIN unloaded ON chain = states.instance_id
)
{%- endmacro %}
