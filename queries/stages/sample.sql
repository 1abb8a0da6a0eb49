-- Each step ranks only the chains that the steps before it kept, so a dropped chain uses up no cap.
{% set reads_results = witnessed or min_miss_rate > 0 or "witnessed" in strata or "miss_rate" in strata %}
{% set places = size or target | default(0) %}
WITH gated AS (
    SELECT
        instance_id, repo, pr1_head_sha, coalesce(y_is_free, false) AS y_is_free,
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
            {% if landed_from %}WHEN created_at < CAST({{ landed_from }} AS TIMESTAMP) THEN 'landed_too_early'{% endif %}
            {% if witnessed %}WHEN witnessed IS NOT TRUE THEN 'not_witnessed'{% endif %}
            {% if min_miss_rate > 0 %}WHEN coalesce(miss_rate, 0) < {{ min_miss_rate }} THEN 'not_shown_hard'{% endif %}
        END AS gate
    -- A frame of the user's own need not say which chains have a free Y.
    FROM (SELECT * FROM sample_frame UNION ALL BY NAME SELECT true AS y_is_free WHERE false) AS frame
    {# Otherwise every `eval` would leave the sample out of date. #}
    {% if reads_results %}LEFT JOIN instance_trials USING (instance_id, instance_hash){% endif %}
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
-- Chains whose whole Y an empty patch earns get a third of the places, and those that no other chain fills.
balanced AS (
    SELECT *, coalesce(after_caps, CASE WHEN {{ places }} > 0 AND y_is_free
        AND row_number() OVER (PARTITION BY after_caps, y_is_free ORDER BY preference, turn, draw)
            > greatest({{ places }} - others, {% if size %}{{ size }} / 3{% else %}others / 2{% endif %})
        THEN 'over_free_y_cap' END) AS after_balance
    FROM (SELECT *, sum(CAST(NOT y_is_free AS INT)) OVER (PARTITION BY after_caps) AS others FROM queued)
),
drawn AS (
    SELECT instance_id, stratum, y_is_free, coalesce(after_balance, CASE WHEN {{ size }} > 0 AND {{ size }} <
        row_number() OVER (PARTITION BY after_balance ORDER BY preference, turn, draw)
        THEN 'not_drawn' END) AS reason
    FROM balanced
)
SELECT instance_id, stratum, y_is_free, reason IS NULL AS kept, reason
FROM drawn
ORDER BY instance_id
