{# `a, b, ` for the front of a column list; nothing for an empty list. #}
{% macro leading(by) %}{% for column in by %}{{ column | identifier }}, {% endfor %}{% endmacro %}

{# Weighted means with 95% intervals. It continues a WITH clause that has `observations`, one row
   for each group and instance: the `by` columns, pr1, value, weight, faults, and `lowest`, the
   least that the mean can be (the most is 100). It defines `intervals`.

   Chains that share a PR1 are one task, so the variance is taken between tasks. The interval is
   Wilson's, at the number of coin flips that would have that variance. Two imagined tasks, one at
   each end of the scale, enter the variance but not the mean: a few tasks that agree must not look
   like certainty. For independent yes-or-no outcomes this is exactly Wilson's interval. #}
{% macro intervals(by) %}
per_task AS (
    SELECT {{ leading(by) }} lowest, count(value) AS instances, sum(faults) AS faults,
           sum(weight * (value - lowest) / (100.0 - lowest)) AS s,
           sum(CASE WHEN value IS NOT NULL THEN nullif(weight, 0.0) END) AS w
    FROM observations
    GROUP BY {{ leading(by) }} lowest, pr1
),
sums AS (
    SELECT {{ leading(by) }} lowest, sum(instances) AS instances, count(w) AS tasks,
           sum(faults) AS faults, sum(s) / sum(w) AS p,
           sum(w) * sum(w) / sum(w * w) AS even_tasks,
           sum(s * s) / sum(w * w) AS ss, sum(s * w) / sum(w * w) AS sw
    FROM per_task
    GROUP BY {{ leading(by) }} lowest
),
spread AS (
    -- z² over the number of coin flips. The variance between tasks is ss - 2 p sw + p².
    SELECT *, 3.841458820694124 / even_tasks * (
        1.0 - even_tasks * (even_tasks + 2.0) * (p * (1.0 - p) - (ss - 2.0 * p * sw + p * p))
              / ((even_tasks * p + 1.0) * (even_tasks * (1.0 - p) + 1.0))
    ) AS q
    FROM sums
),
wilson AS (
    SELECT *, (p + q / 2.0) / (1.0 + q) AS centre,
           sqrt(abs(q * p * (1.0 - p) + q * q / 4.0)) / (1.0 + q) AS radius
    FROM spread
),
intervals AS (
    -- Rounding removes floating-point dust, and adding zero the sign of a negative zero.
    SELECT {{ leading(by) }}
           round(lowest + (100.0 - lowest) * p, 9) + 0.0 AS value,
           round(lowest + (100.0 - lowest) * (centre - radius), 9) + 0.0 AS low,
           round(lowest + (100.0 - lowest) * (centre + radius), 9) + 0.0 AS high,
           instances, tasks, faults
    FROM wilson
)
{% endmacro %}
