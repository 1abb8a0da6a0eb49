-- Each step ranks only the chains that the steps before it kept, so a dropped chain uses up no cap.
WITH gated AS (
    SELECT
        instance_id, repo, pr1_head_sha,
        {% if strata -%}
        concat_ws(' / '{% for column in strata %}, coalesce(CAST({{ column | identifier }} AS VARCHAR), 'null'){% endfor %})
        {%- else %}'all'{% endif %} AS stratum,
        {% if fair | default(true) %}array_position({{ attainability }}, attainability){% else %}1{% endif %} AS preference,
        stable_hash(concat({{ seed }}, ':', instance_id)) AS draw,
        CASE
            WHEN gate IS NOT NULL THEN gate
            {% if fair | default(true) -%}
            WHEN NOT array_has({{ attainability }}, attainability) THEN concat('attainability_', attainability)
            {% endif -%}
        END AS gate
    FROM sample_frame
),
pr1_capped AS (
    SELECT *, coalesce(gate, CASE WHEN {{ max_per_pr1 }} > 0 AND {{ max_per_pr1 }} <
        row_number() OVER (PARTITION BY gate, repo, pr1_head_sha ORDER BY preference, draw)
        THEN 'over_pr1_cap' END) AS after_pr1_cap
    FROM gated
),
repo_capped AS (
    SELECT *, coalesce(after_pr1_cap, CASE WHEN {{ max_per_repo }} > 0 AND {{ max_per_repo }} <
        row_number() OVER (PARTITION BY after_pr1_cap, repo ORDER BY preference, draw)
        THEN 'over_repo_cap' END) AS after_caps
    FROM pr1_capped
),
-- The strata take turns; in proportional allocation a stratum twice the size has twice the turns.
queued AS (
    SELECT *,
        (row_number() OVER (PARTITION BY after_caps, preference, stratum ORDER BY draw) - 0.5)
        {% if allocation == "proportional" %}/ count(*) OVER (PARTITION BY after_caps, preference, stratum){% endif %}
        AS turn
    FROM repo_capped
),
drawn AS (
    SELECT instance_id, stratum, coalesce(after_caps, CASE WHEN {{ size }} > 0 AND {{ size }} <
        row_number() OVER (PARTITION BY after_caps ORDER BY preference, turn, draw)
        THEN 'not_drawn' END) AS reason
    FROM queued
)
SELECT instance_id, stratum, reason IS NULL AS kept, reason
FROM drawn
ORDER BY instance_id
