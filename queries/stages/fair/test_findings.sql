-- Each counted test of a gradeable chain with a reference solution, and why it is not fair to count
-- it, if it is not. docs/fairness.md defines the reasons.
{% import "queries/macros/states.sql" as m %}
{% import "queries/macros/intent.sql" as intent %}
WITH
referenced AS (
  SELECT
    e.*, w.reworded_patch IS NOT NULL AS is_reworded, w.unstated_members,
    -- Tests cannot tell a fix that fell short from a change that passed an old fault by.
    {{ intent.blames_pr1() }}
      OR coalesce(c.attribution = 'A' AND c.attribution_judge <> 'rules', false) AS is_blamed
  FROM executable e
  JOIN chains c ON c.instance_id = e.instance_id
  JOIN rewordings w ON w.instance_id = e.instance_id
  WHERE e.gradeable AND e.attainability IN ('proven', 'partial') AND w.status = 'done'
),
counted AS (
  {% for set, whose in [["FAIL_TO_PASS", "pr1"], ["PASS_TO_PASS", "pr1"], ["ANTICIPATION_FAIL_TO_PASS", "pr2"]] -%}
  {% if not loop.first %}UNION ALL{% endif %}
  SELECT instance_id, {{ set }} AS test_set, {{ whose }} AS tests_from, unnest({{ set | identifier }}) AS test_id
  FROM referenced
  {% endfor -%}
),
-- The errors that PR1 set out to mend. A failed assertion is too common to be one.
mended AS (
  SELECT o.instance_id, array_agg(DISTINCT {{ m.gist("o.message") }}) AS errors
  FROM {{ m.outcomes("(SELECT * FROM state_runs WHERE state = 'pr1_base' AND attempt_number = 1)") }} o
  JOIN (SELECT instance_id, unnest("FAIL_TO_PASS") AS test_id FROM executable) t
    ON t.instance_id = o.instance_id AND t.test_id = o.test_id
  WHERE regexp_like(o.message, '^[\w.]*(Error|Exception): \S') AND NOT regexp_like(o.message, '^\w*Assertion|^Error: expect')
  GROUP BY o.instance_id
),
seen AS (
  SELECT
    instance_id, tests_from, test_id,
    {% for state in ["transplant", "reworded", "before_pr1", "pr2_base"] -%}
    {{ m.at(state) }} AS {{ state | identifier }},
    {% endfor -%}
    max(CASE WHEN state = 'pr2_base' THEN message END) AS before_fix,
    max(CASE WHEN state = 'held_out' THEN message END) AS at_pr1_head,
    {{ m.gist("max(CASE WHEN state = 'before_pr1' THEN message END)") }} AS earlier_failure,
    {{ m.gist("max(CASE WHEN state = 'held_out' THEN message END)") }} AS failure
  FROM {{ m.outcomes("(SELECT * FROM state_runs WHERE used AND attempt_number = 1 AND state IN ('transplant', 'reworded', 'before_pr1', 'held_out', 'pr2_base'))") }}
  GROUP BY instance_id, tests_from, test_id
),
found AS (
  SELECT
    t.instance_id, t.test_set, t.test_id,
    t.tests_from = 'pr2' AND coalesce(s.failure = s.earlier_failure AND s.before_pr1 <> 'passed', false) AS fails_as_before,
    r.is_blamed OR coalesce(array_has(m.errors, s.failure), false) AS is_blamed,
    CASE
      WHEN s.transplant IS DISTINCT FROM 'passed' THEN 'fails_with_fix'
      WHEN r.is_reworded AND s.reworded IS DISTINCT FROM 'passed' THEN 'needs_unstated_words'
      WHEN t.tests_from = 'pr1' OR s.before_pr1 = 'passed' THEN NULL
      -- Rewording cannot show an argument given by position, or a name that other types have too.
      WHEN s.pr2_base IS NULL
        OR regexp_like(s.before_fix, 'cannot import name|No module named|module .* has no attribute')
        OR starts_with(s.before_fix, 'does not compile: ')
        OR regexp_like(s.before_fix, 'does not provide an export|unexpected keyword argument')
        OR regexp_like(s.before_fix, 'takes .* positional arguments? but') AND NOT regexp_like(s.before_fix, 'lambda')
        OR array_has(r.unstated_members, regexp_match(s.at_pr1_head, 'has no attribute ''(\w+)''')[1])
        OR array_has(r.unstated_members, regexp_match(s.at_pr1_head, '(\w+) is not a function')[1])
      THEN 'needs_new_name'
    END AS reason
  FROM counted t
  JOIN referenced r ON r.instance_id = t.instance_id
  LEFT JOIN mended m ON m.instance_id = t.instance_id
  LEFT JOIN seen s ON s.instance_id = t.instance_id AND s.tests_from = t.tests_from AND s.test_id = t.test_id
)
SELECT
  instance_id, test_set, test_id, fails_as_before,
  coalesce(reason, CASE WHEN fails_as_before AND NOT is_blamed THEN 'older_bug' END) AS reason
FROM found
ORDER BY instance_id, test_set, test_id
