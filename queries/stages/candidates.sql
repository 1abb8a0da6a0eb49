-- One row for each pair of changes that an edge links, that --only or --add names, or that has had its turn.
{% import "queries/macros/intent.sql" as intent %}
{% import "queries/macros/growth.sql" as growth %}
WITH
earlier AS (
  SELECT repo, pr1_head_sha, pr2_head_sha, min(instance_id) AS instance_id,
    min(mining_category) AS mining_category, min(mining_evidence) AS mining_evidence
  FROM earlier_chains
  WHERE mining_evidence IS NOT NULL
  GROUP BY repo, pr1_head_sha, pr2_head_sha
),
{% if only or added %}
-- An id names each change by its label, or by the first ten digits of its head.
handle AS (
  SELECT repo, head_sha, label AS handle FROM changes
  UNION
  SELECT repo, head_sha, left(head_sha, 10) FROM changes
),
typed AS (
  SELECT id, forced, regexp_match(id, '^(.+)__([0-9a-f]+)-([0-9a-f]+)$') AS part
  FROM (
    SELECT unnest({{ added }}) AS id, false AS forced
    {% if only %}
    UNION ALL SELECT unnest({{ only }}), true
    UNION ALL SELECT instance_id, true FROM earlier_chains WHERE was_forced
    {% endif %}
  )
),
named AS (
  SELECT r.repo, a.head_sha AS pr1_head_sha, b.head_sha AS pr2_head_sha, t.id, t.forced
  FROM typed t
  JOIN repositories r ON r.name = t.part[1]
  JOIN handle a ON a.repo = r.repo AND a.handle = t.part[2]
  JOIN handle b ON b.repo = r.repo AND b.handle = t.part[3]
  WHERE a.head_sha <> b.head_sha
),
{% endif %}
described AS (
  SELECT repo, pr, label, kind, position, base_sha, head_sha, landed_at, language, n_source_files,
    n_test_files, lines_added, lines_removed, is_backport, length(title) < 20 AS title_is_bare,
    {{ intent.of_change() }} AS intent
  FROM changes
),
link AS (
  SELECT repo, pr1_head_sha, pr2_head_sha, source, rank, category, evidence, share,
    CAST(NULL AS VARCHAR) AS named_as, false AS forced
  FROM edges
  UNION ALL
  SELECT repo, pr1_head_sha, pr2_head_sha, NULL, NULL, NULL, NULL, NULL, NULL, false FROM earlier
  {% if only or added %}
  UNION ALL
  SELECT repo, pr1_head_sha, pr2_head_sha, NULL, NULL, NULL, NULL, NULL, id, forced FROM named
  {% endif %}
),
pair AS (
  SELECT repo, pr1_head_sha, pr2_head_sha,
    coalesce(min(named_as) FILTER (WHERE array_has({{ only + add }}, named_as)), min(named_as)) AS named_as, bool_or(forced) AS forced,
    min(CASE WHEN source = 'szz' THEN rank END) AS traced_rank,
    max(share) AS traced_share,
    min(CASE WHEN source = 'reference' THEN category END) AS reference,
    min(CASE WHEN source = 'advisory' THEN rank END) AS advisory_rank,
    concat_ws('; ',
      min(CASE WHEN source = 'advisory' THEN evidence END),
      min(CASE WHEN source = 'reference' THEN evidence END),
      min(CASE WHEN source = 'szz' THEN evidence END)) AS evidence
  FROM link
  GROUP BY repo, pr1_head_sha, pr2_head_sha
),
chain AS (
  SELECT
    coalesce(e.instance_id, p.named_as, r.name || '__' || a.label || '-' || b.label) AS instance_id,
    p.repo, a.pr AS earlier_pr, b.pr AS later_pr,
    a.base_sha AS pr1_base_sha, p.pr1_head_sha, b.base_sha AS pr2_base_sha, p.pr2_head_sha,
    CASE
      WHEN p.advisory_rank IS NOT NULL THEN 'advisory'
      WHEN p.reference NOT IN ('mention', 'revert') THEN p.reference
      WHEN p.traced_rank IS NOT NULL THEN 'szz'
      WHEN p.reference = 'revert' THEN 'supersedes'
      ELSE e.mining_category
    END AS mining_category,
    coalesce(nullif(p.evidence, ''), e.mining_evidence, CASE WHEN p.forced THEN 'named by --only' ELSE 'named by --add' END)
      AS mining_evidence,
    p.traced_rank, p.traced_share, p.reference,
    CASE WHEN p.reference = 'revert' THEN 'revert' ELSE b.intent END AS pr2_intent,
    coalesce(a.language, b.language) AS language,
    a.landed_at AS created_at, b.landed_at AS pr2_created_at,
    greatest(to_unixtime(b.landed_at) - to_unixtime(a.landed_at), 0) / 86400 AS gap_days,
    p.forced, p.named_as, e.instance_id IS NOT NULL AS is_earlier,
    a.lines_added + a.lines_removed AS pr1_lines, b.lines_added + b.lines_removed AS pr2_lines,
    a.intent AS pr1_intent, a.title_is_bare, a.is_backport OR b.is_backport AS is_copy,
    CASE
      WHEN a.base_sha IS NULL OR b.base_sha IS NULL THEN 'root_commit'
      WHEN a.position > b.position THEN 'out_of_order'
      WHEN p.forced THEN NULL
      {% if only %} WHEN e.instance_id IS NULL THEN 'not_named' {% endif %}
      WHEN b.n_test_files = 0 THEN 'pr2_has_no_tests'
      WHEN a.n_test_files = 0 THEN 'pr1_has_no_tests'
      WHEN a.n_source_files = 0 OR b.n_source_files = 0 THEN 'no_source_change'
      WHEN a.kind = 'bundle' OR b.kind = 'bundle' THEN 'bundles_other_changes'
      WHEN greatest(a.n_source_files, b.n_source_files) > {{ max_source_files }} THEN 'too_large'
      WHEN e.instance_id IS NULL AND p.named_as IS NULL AND NOT {{ growth.is_new("a.landed_at", since) }} THEN 'before_since'
    END AS reason
  -- A join keeps its left side whole, and changes are fewer and smaller than pairs.
  FROM (repositories r JOIN described a ON a.repo = r.repo)
  JOIN (described b JOIN pair p ON b.repo = p.repo AND b.head_sha = p.pr2_head_sha)
    ON a.repo = p.repo AND a.head_sha = p.pr1_head_sha
  LEFT JOIN earlier e ON e.repo = p.repo AND e.pr1_head_sha = p.pr1_head_sha AND e.pr2_head_sha = p.pr2_head_sha
  WHERE p.named_as IS NOT NULL OR e.instance_id IS NOT NULL OR p.advisory_rank <= {{ max_rank }} OR p.reference <> 'mention'
    OR p.traced_rank <= {{ max_rank }} OR (p.reference = 'mention' AND p.traced_rank IS NOT NULL)
)
SELECT
  * EXCEPT (pr1_lines, pr2_lines, pr1_intent, title_is_bare, is_copy, is_earlier, reason),
  round(
    -- Is PR1 the cause?
    CASE
      WHEN mining_category IN ('regression', 'introduced', 'partial') THEN 1.0
      WHEN reference IS NOT NULL THEN 0.4 + 0.6 * coalesce(traced_share, 0)
      ELSE coalesce(traced_share, 0.8)
    END
    -- Is PR2 a fix?
    * CASE
      WHEN pr2_intent = 'regression' OR mining_category IN ('regression', 'advisory') THEN 1.0
      WHEN pr2_intent = 'fix' THEN 0.8
      WHEN pr2_intent IS NULL THEN 0.3
      ELSE 0.05
    END
    -- Will PR1's tests fail before it, and can its text be a task?
    * CASE WHEN pr1_intent IN ('upkeep', 'revert') THEN 0.4 ELSE 1.0 END
    * CASE WHEN title_is_bare THEN 0.6 ELSE 1.0 END
    -- Is it new behaviour with a missed case? An empty patch passes the tests of a mere regression.
    * CASE WHEN pr2_intent = 'regression' OR mining_category = 'regression' THEN 0.6 WHEN pr1_intent = 'feature' THEN 1.6 ELSE 1.0 END
    -- Will an agent miss the case? More often where the fix is too new for it to have seen.
    * pow(1.5, greatest(date_part('year', pr2_created_at) - 2024, 0))
    -- Is it likely to repeat another chain?
    * CASE WHEN is_copy THEN 0.5 ELSE 1.0 END
    -- Will PR2's tests run on PR1's code? Less often as the two drift apart, or either grows.
    / (1 + gap_days / 180.0) / (1 + pr2_lines / 60.0) / (1 + pr1_lines / 500.0)
    -- Will it install? Less often as it ages.
    * CASE WHEN date_part('year', created_at) < 2020 THEN pow(0.7, 2020 - date_part('year', created_at)) ELSE 1.0 END,
    6) AS score,
  reason IS NULL AS kept,
  reason
FROM chain
-- Where history was rewritten, an id stays with the commits that were validated.
LEFT ANTI JOIN (SELECT instance_id AS taken FROM earlier) ON taken = instance_id AND NOT is_earlier
ORDER BY instance_id
