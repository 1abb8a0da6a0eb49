-- What the audit found, as a corrections file: unfair tests are dropped, and a chain is rejected if its
-- task is at fault and no test is named. The store's own corrections prevail, and are kept since a new file replaces them.
WITH named AS (
    SELECT v.instance_id, v.model, v.run, v.rationale, v.test['test_id'] AS test_id
    FROM (SELECT *, unnest(unfair_tests) AS test FROM failure_verdicts) AS v
    JOIN failures AS f ON f.run = v.run AND f.instance_id = v.instance_id AND f.attempt = v.attempt
    WHERE array_has(f.failed_tests, v.test['test_id'])
),
found AS (
    SELECT instance_id, 'drop_test' AS verdict, test_id AS value, model, run, rationale FROM named
    UNION ALL
    SELECT instance_id, 'decision', 'reject', model, run, rationale
    FROM failure_verdicts
    WHERE fault IN ('statement_incomplete', 'test_too_narrow', 'outside_the_task')
      AND instance_id NOT IN (SELECT instance_id FROM named)
),
ranked AS (
    SELECT *, row_number() OVER (
        PARTITION BY instance_id, verdict, CASE verdict WHEN 'drop_test' THEN value END ORDER BY is_new, note
    ) AS place
    FROM (
        SELECT instance_id, verdict, value, concat('model ', model) AS reviewer, concat('Audit of ', run, ': ', rationale) AS note, true AS is_new
        FROM found
        {% if has_corrections %}
        UNION ALL SELECT instance_id, verdict, value, substr(reviewer, length('reviewer:') + 1), note, false FROM corrections
        {% endif %}
    )
)
-- An apostrophe keeps a spreadsheet from running a cell.
SELECT instance_id, verdict
    {%- for column in ["value", "reviewer", "note"] %},
    regexp_replace({{ column | identifier }}, '^([=+@\t''-])', '''$1') AS {{ column | identifier }}
    {%- endfor %}
FROM ranked WHERE place = 1
ORDER BY instance_id, verdict, value
