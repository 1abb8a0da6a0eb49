-- The chains that each stage keeps, and how many it drops for each reason. `by` names a column of `candidates` to split them by.
{% set level = by | default("") -%}
WITH outcomes AS (
{%- for stage in stages | default(["candidates", "judged", "executable", "statement", "sample"]) %}
  {% if not loop.first %}UNION ALL{% endif %}
  SELECT {{ loop.index }} AS place, {{ stage }} AS stage, coalesce(kept, false) AS kept, CAST(reason AS VARCHAR) AS reason{% if level %}, level{% endif %}
  FROM {{ stage | identifier }}
  {%- if level %} LEFT JOIN (SELECT instance_id AS chain, {{ level | identifier }} AS level FROM candidates) levels ON chain = instance_id{% endif %}
{%- endfor %}
)
SELECT stage, kept, CASE WHEN NOT kept THEN coalesce(reason, 'no reason given') END AS reason, {% if level %}level, {% endif %}count(*) AS chains
FROM outcomes
GROUP BY place, 1, 2, 3{% if level %}, 4{% endif %}
ORDER BY place, kept DESC, chains DESC, reason{% if level %}, level{% endif %}
