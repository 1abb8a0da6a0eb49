-- The edges in git history, with those that pull requests, issues, tickets and advisories add.
WITH link AS (SELECT * FROM pull_request_links UNION ALL SELECT * FROM ticket_links),
commit_of AS (
  SELECT repo, head_sha, landed_at, unnest(commits) AS sha
  FROM changes
  WHERE repo IN (SELECT repo FROM link)
),
said AS (
  SELECT l.repo, one.head_sha AS pr1_head_sha, l.head_sha AS pr2_head_sha, l.category, l.evidence,
    -- A backport's link to its original is no edge, whatever else is said of the two.
    bool_or(l.category = 'backport') OVER (PARTITION BY l.repo, one.head_sha, l.head_sha) AS is_copy
  FROM link l
  JOIN commit_of one ON one.repo = l.repo AND left(one.sha, 7) = left(l.target_sha, 7)
  JOIN changes two ON two.repo = l.repo AND two.head_sha = l.head_sha
  WHERE starts_with(one.sha, l.target_sha) AND one.landed_at < two.landed_at
),
-- History has ranked its references. Only those of a change that has links too are ranked again.
linked AS (SELECT repo, head_sha AS pr2_head_sha, 'reference' AS source FROM link),
found AS (
  SELECT repo, pr1_head_sha, pr2_head_sha, source, category, evidence, rank
  FROM history_edges LEFT SEMI JOIN linked USING (repo, pr2_head_sha, source)
  UNION ALL
  SELECT repo, pr1_head_sha, pr2_head_sha, 'reference' AS source, category, evidence, NULL AS rank
  FROM said
  WHERE NOT is_copy
  UNION ALL
  SELECT repo, unnest(introducer_head_shas) AS pr1_head_sha, fix_head_sha, 'advisory' AS source,
    'advisory' AS category, concat(evidence, ', and names PR1 as the introducer') AS stated, 0 AS rank
  FROM advisories
  WHERE fix_head_sha IS NOT NULL
  UNION ALL
  SELECT a.repo, e.pr1_head_sha, e.pr2_head_sha, 'advisory' AS source, 'advisory' AS category,
    a.evidence, e.rank
  FROM advisories a
  JOIN history_edges e ON e.repo = a.repo AND e.pr2_head_sha = a.fix_head_sha AND e.source = 'szz'
),
weighed AS (
  SELECT *, array_position(
    ['regression', 'introduced', 'partial', 'followup', 'supersedes', 'revert'], category) AS weakness
  FROM found
),
best AS (
  SELECT *, row_number() OVER (
    PARTITION BY repo, pr2_head_sha, source, pr1_head_sha ORDER BY weakness, rank, evidence) AS preference
  FROM weighed
)
-- These keep the order that they have: they are nearly all the rows, and sorting them is slow.
SELECT history_edges.* FROM history_edges LEFT ANTI JOIN linked USING (repo, pr2_head_sha, source)
UNION ALL BY NAME (
  SELECT repo, pr1_head_sha, pr2_head_sha, source, category, evidence,
    CAST(row_number() OVER (
      PARTITION BY repo, pr2_head_sha, source ORDER BY weakness, rank, pr1_head_sha) AS BIGINT) AS rank
  FROM best
  WHERE preference = 1
  ORDER BY repo, pr2_head_sha, source, rank
)
