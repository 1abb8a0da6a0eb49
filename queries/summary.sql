-- The funnel that `foresight run` ends with. `stages` are those that the run reached.
WITH outcomes AS (
{%- for stage in stages %}
    SELECT {{ loop.index }} AS place, {{ stage.name }} AS stage, {{ stage.computed }} AS computed,
           coalesce(kept, false) AS kept, CAST(reason AS VARCHAR) AS reason, count(*) AS n
    FROM {{ stage.name | identifier }} GROUP BY 4, 5
    UNION ALL
    -- A stage with no rows still gets its line.
    SELECT {{ loop.index }}, {{ stage.name }}, {{ stage.computed }}, true, CAST(NULL AS VARCHAR), 0
    {% if not loop.last %}UNION ALL{% endif %}
{%- endfor %}
),
ranked AS (
    SELECT *, row_number() OVER (PARTITION BY place, kept ORDER BY n DESC, reason) AS commonest
    FROM outcomes
)
SELECT
    stage,
    sum(n) AS chains,
    coalesce(sum(n) FILTER (WHERE kept), 0) AS kept,
    computed,
    string_agg(concat(coalesce(reason, 'no reason given'), ' ', n), ', ' ORDER BY commonest)
        FILTER (WHERE NOT kept AND commonest <= 5) AS "main reasons for dropping"
FROM ranked
GROUP BY place, stage, computed
ORDER BY place
