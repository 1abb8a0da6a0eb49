-- One row for each chain: the mined one if it is gradeable, else the imported one. `splits` names
-- the splits of an export that hold it.
{% import "queries/macros/instances.sql" as instance %}
{% import "queries/macros/curation.sql" as curated %}
{% set measured = ["witnessed", "fails_when_told", "blind_attempts", "miss_rate"] -%}
{% set kept_when_reused = [
  "problem_statement", "pr2_problem_statement", "statement_writer", "clarity_score", "pr1_code",
  "pr1_code_original", "pr1_spec_repaired", "pr2_spec_code", "pr2_spec_repaired", "fairness", "fairness_judges",
  "leaked_names", "eval_ready", "docker_image", "image_tier", "imported_from",
] -%}
{% set filled_when_reused = [
  "severity", "impact", "reach", "reach_estimated", "failure_mode", "trigger_path", "mechanism", "security",
  "difficulty", "pr1_difficulty", "pr1_task_type", "pr_comments", "linked_issues", "cve_ids",
  "ghsa_ids", "run_helper", "env_image_pr1", "env_image_pr2", "original_provenance", "extra",
] + measured -%}
{% set lists = [
  "FAIL_TO_PASS", "PASS_TO_PASS", "ANTICIPATION_FAIL_TO_PASS", "PR2_FAIL_TO_PASS", "PR2_PASS_TO_PASS",
  "pr1_test_files", "anticipation_test_files", "attainable_tests", "regression_tests", "flaky_tests",
  "p2p_excluded_gold_fail", "fairness_judges", "reviewers", "leaked_names", "cve_ids", "ghsa_ids",
] -%}
{% set graded_by = [
  "FAIL_TO_PASS", "PASS_TO_PASS", "ANTICIPATION_FAIL_TO_PASS", "attainability", "attainable_tests", "regression_tests",
  "unfair_reason", "removed_tests", "reworded_patch", "mutants", "mutants_caught", "weak_held_out",
] -%}
{% set image_columns = ["docker_image", "image_tier", "env_image_pr1", "env_image_pr2", "run_helper"] -%}
{% set struck -%}
CASE
    WHEN {{ curated.is_emptied("i") }} THEN 'all_tests_dropped'
    WHEN k.problem_statement <> i.problem_statement AND k.decision IS DISTINCT FROM 'accept' THEN 'edit_not_scanned'
END
{%- endset -%}
WITH
-- The funnel has applied the reviewers' edits to the mined rows.
edited_imports AS (
  SELECT i.* REPLACE (
    {% for column in ["problem_statement", "pr2_problem_statement", "statement_writer"] -%}
    coalesce(k.{{ column | identifier }}, i.{{ column | identifier }}) AS {{ column | identifier }},
    {% endfor -%}
    {% for verdict in ["clarity_score", "pr1_code", "fairness", "leaked_names", "eval_ready"] -%}
    CASE WHEN k.problem_statement IS NULL THEN i.{{ verdict | identifier }} END AS {{ verdict | identifier }},
    {% endfor -%}
    {% for column in measured -%}
    CASE WHEN k.problem_statement IS NULL AND d.tests IS NULL THEN i.{{ column | identifier }} END AS {{ column | identifier }},
    {% endfor -%}
    CASE WHEN k.pr2_problem_statement IS NULL THEN i.pr2_spec_code END AS pr2_spec_code,
    {% for list in lists[:5] + ["attainable_tests", "regression_tests"] -%}
    {{ curated.kept("i." ~ list) }} AS {{ list | identifier }},
    {% endfor -%}
    CASE WHEN d.tests IS NULL THEN i.removed_tests ELSE array_concat(i.removed_tests, d.tests) END AS removed_tests,
    CASE WHEN k.reviewers IS NULL THEN i.reviewers ELSE array_sort(array_distinct(array_concat(i.reviewers, k.reviewers))) END AS reviewers,
    i.gradeable AND {{ struck }} IS NULL AS gradeable,
        coalesce(i.exclusion_reason, {{ struck }}) AS exclusion_reason
  )
  FROM imported_instances i
  LEFT JOIN curation k ON k.instance_id = i.instance_id
  LEFT JOIN (
    SELECT instance_id, array_agg(named_struct('test_id', test_id, 'test_set', test_set, 'reason', reason) ORDER BY test_set, test_id) AS tests
    FROM ({{ curated.dropped("imported_instances") }}) GROUP BY instance_id
  ) d ON d.instance_id = i.instance_id
),
-- The union adds the columns that only imported rows fill.
funnel AS (SELECT * FROM mined_instances UNION ALL BY NAME SELECT * FROM imported_instances WHERE false),
-- Published sets can be graded here if validation saw each of their tests pass.
published AS (
  SELECT i.*, coalesce(
    i.gradeable AND NOT empty(i.FAIL_TO_PASS) AND NOT empty(i.ANTICIPATION_FAIL_TO_PASS)
    AND array_has_all(array_concat(m.FAIL_TO_PASS, m.PASS_TO_PASS, r.tests), array_concat(i.FAIL_TO_PASS, i.PASS_TO_PASS))
    AND array_has_all(array_concat(m.ANTICIPATION_FAIL_TO_PASS, r.tests), i.ANTICIPATION_FAIL_TO_PASS)
    AND NOT (i.FAIL_TO_PASS = m.FAIL_TO_PASS AND i.PASS_TO_PASS = m.PASS_TO_PASS
      AND i.ANTICIPATION_FAIL_TO_PASS = m.ANTICIPATION_FAIL_TO_PASS),
    false) AS has_own_sets
  FROM edited_imports i
  JOIN funnel m ON m.instance_id = i.instance_id
  LEFT JOIN (
    SELECT instance_id, array_agg(test['test_id']) AS tests
    FROM (SELECT instance_id, unnest(removed_tests) AS test FROM funnel) GROUP BY instance_id
  ) r ON r.instance_id = i.instance_id
),
-- A mined chain that an imported split also has is reused: it keeps its published statements and
-- sets, so that earlier results still hold for it, and with them the verdicts on them. Its other labels
-- stand until a model or a reviewer gives new ones.
mined AS (
  SELECT m.* REPLACE (
    {% for column in kept_when_reused -%}
    CASE
      WHEN i.problem_statement IS DISTINCT FROM m.problem_statement AND i.problem_statement IS NOT NULL
      THEN i.{{ column | identifier }} ELSE coalesce(m.{{ column | identifier }}, i.{{ column | identifier }})
    END AS {{ column | identifier }},
    {% endfor -%}
    {% for column in graded_by -%}
    CASE WHEN i.has_own_sets THEN i.{{ column | identifier }} ELSE m.{{ column | identifier }} END AS {{ column | identifier }},
    {% endfor -%}
    CASE
      WHEN i.has_own_sets THEN i.fair
      -- Our checks took our interface as given, and the published statement may lack it.
      WHEN i.problem_statement <> m.problem_statement AND m.fair AND strpos(m.problem_statement, '## Interface') > 0 THEN NULL
      ELSE m.fair
    END AS fair,
    {% for column in filled_when_reused -%}
    coalesce(m.{{ column | identifier }}, i.{{ column | identifier }}) AS {{ column | identifier }},
    {% endfor -%}
    {% for verdict, judge in [["quality", "eligibility_judge"], ["attribution", "attribution_judge"]] -%}
    {% for column in [verdict, judge] -%}
    CASE
      WHEN coalesce(m.{{ judge | identifier }}, 'rules') = 'rules' AND (i.{{ verdict | identifier }} IS NOT NULL OR i.verified)
      THEN i.{{ column | identifier }} ELSE m.{{ column | identifier }}
    END AS {{ column | identifier }},
    {% endfor %}{% endfor -%}
    coalesce('reused:' || i.splits[1], m.provenance) AS provenance,
    m.in_sample OR coalesce(i.in_sample, false) AS in_sample,
    {#- The judges read our statement, and passed no test that was taken out. #}
    {% set is_verified_here %}m.verified AND coalesce(i.problem_statement = m.problem_statement, true)
      AND NOT (coalesce(i.has_own_sets, false) AND coalesce(NOT empty(m.removed_tests), false)){% endset %}
    coalesce(i.verified, false) OR {{ is_verified_here }} AS verified,
    CASE
      WHEN {{ is_verified_here }} THEN ['test', 'verified']
      WHEN m.in_sample THEN array_sort(array_union(['test'], coalesce(i.splits, {{ [] }})))
      ELSE i.splits
    END AS splits
  )
  FROM funnel m
  LEFT JOIN curation k ON k.instance_id = m.instance_id
    LEFT JOIN published i ON i.instance_id = m.instance_id AND starts_with(m.base_commit, i.base_commit)
        -- Only the funnel has checked a reviewer's statement.
        AND k.problem_statement IS NULL
  WHERE m.gradeable
),
chosen AS (
  SELECT * FROM imported_instances WHERE false
  UNION ALL BY NAME
  SELECT * FROM mined
  UNION ALL BY NAME
  SELECT * FROM edited_imports WHERE instance_id NOT IN (SELECT instance_id FROM mined_instances WHERE gradeable)
),
judged_again AS (
  SELECT
    c.* REPLACE (
      {% for column in image_columns -%}
      coalesce(built.{{ column | identifier }}, c.{{ column | identifier }}) AS {{ column | identifier }}{% if not loop.last %},{% endif %}
      {% endfor -%}
    ),
    c.gradeable AND x.instance_id IS NULL AS stands, x.reason AS struck_for, {{ instance.hash("c.") }} AS present_hash
  FROM chosen c
  LEFT JOIN (
    SELECT instance_id, min(reason) AS reason
    FROM (
      SELECT instance_id, reason FROM excluded_instances
      UNION ALL SELECT instance_id, reason FROM rejections WHERE instance_id IN (SELECT instance_id FROM imported_instances)
    )
    GROUP BY 1
  ) x ON x.instance_id = c.instance_id
  -- Images of other commits or environments are not this row's.
  LEFT JOIN instance_images built ON built.instance_id = c.instance_id AND built.base_commit = c.base_commit
    AND built.pr1_environment = c.pr1_environment AND coalesce(built.pr2_environment, '') = coalesce(c.pr2_environment, '')
)
SELECT j.* EXCLUDE (stands, struck_for, present_hash) REPLACE (
  {% for column in lists %}coalesce({{ column | identifier }}, {{ [] }}) AS {{ column | identifier }},
  {% endfor -%}
  present_hash AS instance_hash,
  -- An imported row keeps its publisher's measurements until it has some here.
  coalesce(t.witnessed OR j.witnessed, t.witnessed, j.witnessed) AS witnessed,
  {% for column in ["fails_when_told", "miss_rate"] %}coalesce(t.{{ column | safe }}, j.{{ column | safe }}) AS {{ column | safe }},
  {% endfor -%}
  coalesce(nullif(t.blind_attempts, 0), j.blind_attempts) AS blind_attempts,
  stands AS gradeable, stands AS fully_gradeable, NOT stands AS excluded,
  coalesce(exclusion_reason, struck_for) AS exclusion_reason,
  in_sample AND stands AS in_sample, verified AND stands AS verified,
  -- A row with no PR2 can be graded, but is no part of this benchmark.
  coalesce(CASE WHEN CASE WHEN stands THEN NOT empty(ANTICIPATION_FAIL_TO_PASS) OR pr2_head_sha IS NOT NULL OR anticipation_patch IS NOT NULL ELSE imported END THEN splits END, {{ [] }}) AS splits
)
FROM judged_again j
LEFT JOIN instance_trials t ON t.instance_id = j.instance_id AND t.instance_hash = j.present_hash
ORDER BY j.instance_id
