-- What reviewers have done to each chain, besides correcting verdicts.
SELECT
  instance_id,
  {%- for verdict in ["decision", "problem_statement", "pr2_problem_statement"] %}
  max(value) FILTER (WHERE verdict = {{ verdict }}) AS {{ verdict | identifier }},
  {%- endfor %}
  max(reviewer) FILTER (WHERE verdict = 'problem_statement') AS statement_writer,
  array_agg(value ORDER BY value) FILTER (WHERE verdict = 'drop_test') AS dropped_tests,
  array_sort(array_distinct(array_agg(substr(reviewer, length('reviewer:') + 1)))) AS reviewers
FROM corrections
GROUP BY instance_id
ORDER BY instance_id
