{% import "queries/macros/forge.sql" as forge %}
-- Nothing of PR2 is selected, so that the stages which write PR1's statement may read the result.
WITH filed AS ({{ forge.filed_changes() }}),
wanted AS (SELECT DISTINCT repo, pr1_head_sha FROM executable WHERE gradeable)
SELECT f.repo, f.head_sha, f.landed_at, f.pull_request, f.updated_at, f.ticket, f.closes
FROM filed f
JOIN wanted w ON w.repo = f.repo AND w.pr1_head_sha = f.head_sha
ORDER BY f.repo, f.head_sha
