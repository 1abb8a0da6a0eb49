-- For each shortlisted chain, PR1 as suspect 1, then the best other changes that tracing PR2 led to.
{% import "queries/macros/judges.sql" as m %}
WITH others AS (
  SELECT
    s.instance_id, s.repo, e.pr1_head_sha AS head_sha,
    1 + CAST(row_number() OVER (PARTITION BY s.instance_id ORDER BY e.rank) AS BIGINT) AS suspect
  FROM shortlist s
  JOIN edges e ON e.repo = s.repo AND e.pr2_head_sha = s.pr2_head_sha
  WHERE e.source = 'szz' AND e.pr1_head_sha <> s.pr1_head_sha
),
numbered AS (
  SELECT instance_id, repo, pr1_head_sha AS head_sha, 1 AS suspect FROM shortlist
  UNION ALL
  SELECT * FROM others WHERE suspect <= 1 + {{ rivals }}
)
SELECT n.instance_id, n.suspect, p.pr, p.base_sha, p.head_sha, p.title, {{ m.text_of("p") }} AS text
FROM numbered n
JOIN changes p ON p.repo = n.repo AND p.head_sha = n.head_sha
ORDER BY n.instance_id, n.suspect
