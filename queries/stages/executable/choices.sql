-- Each chain with the tests of `pr` that are validated: the wider choice where the first mends no test.
{% import "queries/macros/states.sql" as m %}
WITH mended AS (
    SELECT instance_id FROM {{ m.outcomes(pr ~ "_probes") }}
    GROUP BY instance_id, test_id
    HAVING {{ m.at(pr ~ "_head") }} = 'passed' AND {{ m.fails(m.at(pr ~ "_base")) }}
)
SELECT c.* REPLACE (
    CASE
        WHEN w.wider IS NULL THEN c.{{ files | identifier }} ELSE array_sort(array_union(c.{{ files | identifier }}, w.wider))
    END AS {{ files | identifier }}
)
FROM {{ chains | identifier }} c
LEFT JOIN (
    SELECT instance_id, wider_test_files AS wider FROM {{ (pr ~ "_diffs") | identifier }}
    WHERE instance_id IN (SELECT instance_id FROM {{ (pr ~ "_probes") | identifier }} WHERE state_status = 'ran')
        AND instance_id NOT IN (SELECT instance_id FROM mended)
) w ON w.instance_id = c.instance_id
ORDER BY c.instance_id
