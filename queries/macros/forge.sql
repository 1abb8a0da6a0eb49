{# Each change with its pull request and its ticket. A pull request is matched by its merge commit,
   since a number in a message may come from a forge that the project has left. #}
{% macro filed_changes() %}
WITH matched AS (
    SELECT c.repo, c.head_sha, c.landed_at, c.pr, c.numbering, c.closes, p.number, p.updated_at,
           row_number() OVER (
               PARTITION BY c.repo, c.head_sha ORDER BY p.number = c.pr DESC NULLS LAST, p.number
           ) AS preference,
           count(p.number) OVER (PARTITION BY c.repo) > 0 AS is_on_github
    FROM changes c
    LEFT JOIN pull_requests p ON p.repo = c.repo AND p.merge_sha = c.head_sha
)
SELECT repo, head_sha, landed_at, number AS pull_request, updated_at,
       CASE WHEN numbering = 'ticket' THEN pr END AS ticket,
       CASE WHEN is_on_github AND numbering IS DISTINCT FROM 'ticket' THEN closes END AS closes
FROM matched
WHERE preference = 1
{% endmacro %}
