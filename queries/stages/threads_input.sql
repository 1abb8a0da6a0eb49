{% import "queries/macros/forge.sql" as forge %}
-- The chains whose threads are worth their requests.
WITH filed AS ({{ forge.filed_changes() }}),
fixed AS (
  SELECT repo, fix_head_sha,
    array_sort(flatten(array_agg(cve_ids ORDER BY advisory_id))) AS cve_ids,
    array_sort(flatten(array_agg(ghsa_ids ORDER BY advisory_id))) AS ghsa_ids
  FROM advisories
  GROUP BY repo, fix_head_sha
)
SELECT e.instance_id, e.repo, fixed.cve_ids, fixed.ghsa_ids,
  one.landed_at AS pr1_landed_at, two.landed_at AS pr2_landed_at,
  one.pull_request AS pr1_pull_request, two.pull_request AS pr2_pull_request,
  one.updated_at AS pr1_updated_at, two.updated_at AS pr2_updated_at,
  one.ticket AS pr1_ticket, two.ticket AS pr2_ticket,
  one.closes AS pr1_closes, two.closes AS pr2_closes
FROM executable e
JOIN filed one ON one.repo = e.repo AND one.head_sha = e.pr1_head_sha
JOIN filed two ON two.repo = e.repo AND two.head_sha = e.pr2_head_sha
LEFT JOIN fixed ON fixed.repo = e.repo AND fixed.fix_head_sha = e.pr2_head_sha
WHERE e.gradeable
ORDER BY e.instance_id
