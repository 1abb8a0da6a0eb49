{# Each change with its pull request and its ticket. A pull request is matched by its merge commit,
   since a number in a message may come from a forge that the project has left. #}
{% macro filed_changes() %}
SELECT c.repo, c.head_sha, c.landed_at, p.number AS pull_request, p.updated_at,
  CASE WHEN c.numbering = 'ticket' THEN c.pr END AS ticket,
  CASE WHEN on_github.repo IS NOT NULL AND c.numbering IS DISTINCT FROM 'ticket' THEN c.closes END AS closes
FROM changes c
LEFT JOIN pull_requests p ON p.repo = c.repo AND p.number = c.pull_request AND p.merge_sha = c.head_sha
LEFT JOIN (
  SELECT DISTINCT known.repo
  FROM pull_requests known
  JOIN changes landed ON landed.repo = known.repo AND landed.head_sha = known.merge_sha
) on_github ON on_github.repo = c.repo
{% endmacro %}
