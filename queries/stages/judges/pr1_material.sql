-- All that a model may know while it writes, reviews and repairs PR1's statement.
{% import "queries/macros/judges.sql" as m %}
SELECT t.instance_id, t.text AS description, t.issue, d.patch, d.test_patch, i.interface
FROM pr1_text t
JOIN pr1_diffs d ON d.instance_id = t.instance_id
LEFT JOIN pr1_descriptions i ON i.instance_id = t.instance_id
WHERE {{ m.is_asked("t.instance_id", models, judge_only) }} AND t.instance_id IN {{ m.worth_asking() }}
ORDER BY t.instance_id
