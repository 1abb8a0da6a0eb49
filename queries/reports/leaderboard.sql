-- Every run's scores with 95% intervals. Runs with the same `benchmark` had the same instances, and only those are ranked together.
{% import "queries/macros/scores.sql" as s %}
{% import "queries/macros/reports.sql" as r %}
{% set metrics = ["anticipated", "resolved", "x", "y", "gap", "do_nothing_y", "y_resolved"] -%}
WITH chosen AS {{ r.results_on(split | default(none)) }}
SELECT scored.*, benchmark
FROM (
  SELECT run, model, mode, {{ r.side_by_side(metrics) }}
  FROM ({{ s.scores("chosen", ["run", "model", "mode"], metrics) }})
  GROUP BY run, model, mode
) scored
JOIN (
  SELECT run, count(*) AS size, left(stable_hash(string_agg(version, ' ' ORDER BY version)), 8) AS benchmark
  FROM (SELECT DISTINCT run, concat(start, instance_id, instance_hash) AS version FROM {{ r.results("chosen") }})
  GROUP BY run
) graded ON graded.run = scored.run
ORDER BY mode, size DESC, benchmark, anticipated DESC NULLS LAST, resolved DESC NULLS LAST, y DESC NULLS LAST, scored.run
