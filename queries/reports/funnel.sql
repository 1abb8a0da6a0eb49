-- The chains that each stage keeps, and how many it drops for each reason.
WITH outcomes AS (
{%- for stage in stages | default(["candidates", "judged", "executable", "statement", "sample"]) %}
  {% if not loop.first %}UNION ALL{% endif %}
  SELECT {{ loop.index }} AS place, {{ stage }} AS stage, coalesce(kept, false) AS kept, CAST(reason AS VARCHAR) AS reason
  FROM {{ stage | identifier }}
{%- endfor %}
)
SELECT stage, kept, CASE WHEN NOT kept THEN coalesce(reason, 'no reason given') END AS reason, count(*) AS chains
FROM outcomes
GROUP BY place, 1, 2, 3
ORDER BY place, kept DESC, chains DESC, reason
