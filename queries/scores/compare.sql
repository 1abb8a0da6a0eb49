-- Run `b` against run `a`, instance by instance.
{% import "queries/macros/scores.sql" as s %}
SELECT metric,
{% if as_text %}
       {{ s.decimal("a") }} AS {{ ("run " ~ a) | identifier }},
       {{ s.decimal("b") }} AS {{ ("run " ~ b) | identifier }},
       {{ s.shown("difference") }} AS "difference [95% interval]",
{% else %}
       a, b, difference, low, high,
{% endif %}
       instances, tasks, unpaired
FROM ({{ s.paired("results", a, b) }})
WHERE instances > 0
ORDER BY place
