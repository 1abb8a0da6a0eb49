-- The chains that have had their turn, read from the tables as the last wave or run left them.
WITH
tested AS (SELECT * FROM selected WHERE instance_id IN (SELECT instance_id FROM pr1_diffs)),
noted AS (
  SELECT instance_id, repo, pr1_head_sha, pr2_head_sha, was_validated, was_likeliest, false AS was_forced
  FROM earlier_chains
  UNION ALL
  SELECT instance_id, repo, pr1_head_sha, pr2_head_sha, true, false, forced FROM tested
  UNION ALL
  SELECT instance_id, repo, pr1_head_sha, pr2_head_sha, false, true, false
  FROM likeliest
  WHERE NOT forced AND (
    pr2_head_sha IN (SELECT pr2_head_sha FROM tested)
    OR instance_id IN (SELECT instance_id FROM executable WHERE reason IS DISTINCT FROM 'over_limit'))
),
chain AS (
  SELECT
    instance_id, min(repo) AS repo, min(pr1_head_sha) AS pr1_head_sha, min(pr2_head_sha) AS pr2_head_sha,
    {%- for flag in ["was_validated", "was_likeliest", "was_forced"] %}
    coalesce(bool_or({{ flag | identifier }}), false) AS {{ flag | identifier }}{% if not loop.last %},{% endif %}
    {%- endfor %}
  FROM noted GROUP BY instance_id
)
SELECT
  n.*,
  coalesce(c.mining_category, e.mining_category) AS mining_category,
  -- A chain that the tests led to has none, even after it was asked for by name.
    CASE
        WHEN e.was_validated AND c.mining_evidence LIKE 'named by %' THEN e.mining_evidence
        ELSE coalesce(c.mining_evidence, e.mining_evidence)
    END AS mining_evidence,
  coalesce(drawn.y_is_free, e.y_is_free) AS y_is_free,
  CASE
    WHEN drawn.kept THEN 'sampled'
    -- A repository that was merged in is not in the other tables yet.
    WHEN mined.repo IS NULL THEN e.fate
    ELSE coalesce(drawn.reason, statement.reason, executable.reason)
  END AS fate
FROM chain n
LEFT JOIN earlier_chains e ON e.instance_id = n.instance_id
LEFT JOIN candidates c ON c.instance_id = n.instance_id
LEFT JOIN (SELECT DISTINCT repo FROM candidates) mined ON mined.repo = n.repo
-- The sample of a store of format 1 lacks the column.
LEFT JOIN (SELECT * FROM sample UNION ALL BY NAME SELECT true AS y_is_free WHERE false) AS drawn ON drawn.instance_id = n.instance_id
{% for gate in ["executable", "statement"] -%}
LEFT JOIN {{ gate | identifier }} ON {{ gate | identifier }}.instance_id = n.instance_id
{% endfor -%}
ORDER BY n.instance_id
