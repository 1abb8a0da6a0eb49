-- What a model knows while it writes, reviews and repairs PR2's statement.
{% import "queries/macros/judges.sql" as m %}
SELECT t.instance_id, t.text AS description, t.issue, d.patch, d.test_patch, e.PR2_FAIL_TO_PASS AS tests
FROM pr2_text t
JOIN pr2_diffs d ON d.instance_id = t.instance_id
JOIN executable e ON e.instance_id = t.instance_id
WHERE {{ m.is_asked("t.instance_id", models, judge_only) }} AND t.instance_id IN {{ m.worth_asking() }}
ORDER BY t.instance_id
