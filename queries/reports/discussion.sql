-- How much of the human discussion around its chains a split carries.
{% import "queries/macros/reports.sql" as r %}
WITH
chains AS (SELECT pr_comments, linked_issues FROM {{ r.rows_of(split | default("test")) }}),
issues AS (SELECT unnest(linked_issues) AS issue FROM chains),
counted AS (
  SELECT
    count(*) FILTER (WHERE pr_comments IS NOT NULL OR linked_issues IS NOT NULL) AS fetched,
    count(*) FILTER (WHERE NOT empty(pr_comments)) AS commented,
    count(*) FILTER (WHERE NOT empty(linked_issues)) AS linked,
    sum(array_length(pr_comments)) AS comments,
    sum(array_length(linked_issues)) AS issues
  FROM chains
)
SELECT
  fetched AS chains_fetched, commented AS with_comments, linked AS with_issues,
  coalesce(CAST(comments AS BIGINT), 0) AS comments, coalesce(CAST(issues AS BIGINT), 0) AS issues,
  coalesce(CAST(replies AS BIGINT), 0) AS issue_comments
FROM counted CROSS JOIN (SELECT sum(array_length(issue['comments'])) AS replies FROM issues)
