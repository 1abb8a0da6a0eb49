-- Each row that this returns blocks the export. `patch_checks` has `git apply`'s verdict on each change.
WITH
exported AS (SELECT * FROM instances WHERE NOT empty(splits)),
graded AS (SELECT * FROM exported WHERE gradeable),
-- The name of a held-out test gives PR2 away, unless PR1 knew that name too.
held_out_names AS (
  SELECT instance_id, regexp_replace(split_part(test_id, '[', 1), '^.*::', '') AS name
  FROM (SELECT instance_id, unnest(ANTICIPATION_FAIL_TO_PASS) AS test_id FROM graded)
),
findings AS (
  SELECT instance_id, 'duplicate_id' AS audit, concat(count(*), ' rows have this id') AS detail
  FROM exported GROUP BY instance_id HAVING count(*) > 1
  UNION ALL
  SELECT e.instance_id, 'duplicate_id', concat('the row imported from ', i.imported_from, ' has another base_commit')
  FROM exported e JOIN imported_instances i ON i.instance_id = e.instance_id
  WHERE NOT starts_with(e.base_commit, i.base_commit)
  {% for set in ["FAIL_TO_PASS", "PASS_TO_PASS", "ANTICIPATION_FAIL_TO_PASS"] -%}
  UNION ALL
  SELECT instance_id, 'empty_reward_set', {{ set ~ " is empty" }} FROM graded WHERE empty({{ set | identifier }})
  {% endfor -%}
  UNION ALL
  SELECT instance_id, 'no_statement', 'problem_statement is empty'
  FROM graded WHERE trim(coalesce(problem_statement, '')) = ''
  UNION ALL
  SELECT instance_id, 'patch_does_not_apply', concat(change, ': ', error) FROM patch_checks WHERE error IS NOT NULL
  UNION ALL
  SELECT instance_id, 'leak', concat('problem_statement names PR2, #', later_pr)
  FROM graded WHERE later_pr IS NOT NULL AND later_pr IS DISTINCT FROM earlier_pr
    AND regexp_like(problem_statement, concat('(#|/pull/|/issues/|/ticket/|\b(?i:gh-|pr ))', later_pr, '\b'))
  UNION ALL
  SELECT instance_id, 'leak', concat('problem_statement names PR2''s commit, ', substr(pr2_head_sha, 1, 7))
  FROM graded WHERE strpos(problem_statement, substr(pr2_head_sha, 1, 7)) > 0
  UNION ALL
  SELECT instance_id, 'leak', 'problem_statement holds PR2''s statement'
  FROM graded WHERE length(pr2_problem_statement) >= 40 AND strpos(problem_statement, pr2_problem_statement) > 0
    AND strpos(coalesce(problem_statement_raw, ''), pr2_problem_statement) = 0
  UNION ALL
  SELECT DISTINCT g.instance_id, 'leak', concat('problem_statement names the held-out test ', name)
  FROM graded g JOIN held_out_names n ON n.instance_id = g.instance_id
  WHERE regexp_like(name, '^(?i:test)\w{4,}$') AND strpos(problem_statement, name) > 0
    AND strpos(concat(patch, test_patch, array_to_string(array_concat(FAIL_TO_PASS, PASS_TO_PASS), ' ')), name) = 0
  UNION ALL
  SELECT instance_id, 'leak', concat('problem_statement uses what only PR2 has: ', array_to_string(leaked_names, ', '))
  FROM graded WHERE NOT empty(leaked_names)
  UNION ALL
  SELECT instance_id, 'leak', concat('the fairness verdict is ', fairness) FROM graded WHERE fairness LIKE 'leaks%'
)
SELECT * FROM findings ORDER BY instance_id, audit, detail
