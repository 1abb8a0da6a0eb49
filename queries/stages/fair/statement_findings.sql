-- Whether a statement is enough, as far as counting shows. A model's or a reviewer's `pr1_code`
-- outranks this.
{% set empty_words = ("a about add added adds after all allow also an and any are as at be been before better bug but by "
  ~ "can case cases change changed changes code correct correctly do documentation does edge ensure error feat feature fix fixed fixes "
  ~ "fixing for from handle handling has have if implement improve in incorrect into is issue it its link make "
  ~ "minor missing more new no not note now of on only or problem properly refactor regression release remove should "
  ~ "small so some support test tests that the their them then there this to update updated use used using was we when "
  ~ "where which will with wrong") | split(" ") | list %}
WITH counted AS (
  SELECT
    s.instance_id, s.pr1_code, d.stated_names, d.components, d.expected_numbers, cardinality(f."FAIL_TO_PASS") AS new_tests,
    array_except(string_to_array(trim(regexp_replace(lower(s.problem_statement), '[^\w.]+|\.\B', ' ', 'g')), ' '), {{ empty_words + [""] }}) AS numbers_and_words,
    array_except(string_to_array(regexp_replace(lower(split_part(s.problem_statement, '## Interface', 1)), '\W+', ' ', 'g'), ' '), {{ empty_words + [""] }}) AS words
  FROM statement_verdicts s JOIN pr1_descriptions d ON d.instance_id = s.instance_id
  LEFT JOIN fair_sets f ON f.instance_id = s.instance_id
),
found AS (
  SELECT
    instance_id, pr1_code, new_tests, CAST(cardinality(words) AS BIGINT) AS telling_words,
    -- New signatures say much of a task, and a name of the changed code says where it is.
    CASE WHEN NOT empty(stated_names) THEN 1 WHEN array_has_any(words, components) THEN {{ fewest_words }}
      ELSE 2 * {{ fewest_words }} END AS needed_words,
    array_except(expected_numbers, numbers_and_words) AS unstated_numbers
  FROM counted
)
SELECT
  * EXCLUDE (pr1_code, new_tests),
  CASE
    WHEN pr1_code IS NOT NULL THEN NULL
    WHEN telling_words < needed_words THEN 'statement_too_thin'
    WHEN NOT empty(unstated_numbers) THEN 'tests_expect_unstated_value'
    WHEN new_tests > {{ most_tests }} THEN 'too_many_new_tests'
  END AS reason
FROM found
ORDER BY instance_id
