-- Why the judges said what they did.
SELECT instance_id, 'eligibility' AS verdict, eligibility_judge AS judge, eligibility_rationale AS rationale
FROM judged WHERE kept AND eligibility_rationale IS NOT NULL
UNION ALL
SELECT instance_id, 'attribution', attribution_judge, attribution_rationale
FROM judged WHERE kept AND attribution_rationale IS DISTINCT FROM eligibility_rationale AND attribution_rationale IS NOT NULL
{% if "verdicts" in tables -%}
UNION ALL
SELECT DISTINCT instance_id, stage, judge, rationale
FROM verdicts WHERE stage NOT IN ('eligibility', 'attribution', 'rule_verdicts') AND rationale IS NOT NULL
{% endif -%}
ORDER BY instance_id, verdict, judge, rationale
