-- Each request's patch. Those with a `status` here end without being run.
SELECT
    t.request, t.run, t.instance_id, t.attempt, coalesce(a.patch, t.patch) AS patch,
    CASE WHEN t.not_ready IS NOT NULL OR a.status <> 'done' THEN 'harness_fault'
         WHEN a.agent_status <> 'finished' THEN a.agent_status
         WHEN t.source = 'file' AND t.patch IS NULL THEN 'missing'
    END AS status,
    coalesce(t.not_ready, a.reason, a.detail, t.note) AS detail,
    a.exit_code, a.seconds AS agent_seconds,
    -- Chains that shared one run of the agent share its cost, so that sums come out right.
    {%- for spent in ["cost_usd", "input_tokens", "output_tokens"] %}
    CAST(a.{{ spent | identifier }} AS DOUBLE) / count(*) OVER (PARTITION BY a.log) AS {{ spent | identifier }},
    {%- endfor %}
    a.log AS agent_log, a.exposed_copies
FROM eval_tasks AS t LEFT JOIN eval_agents AS a ON a.request = t.request
ORDER BY t.request
