-- Every run's scores with 95% intervals, the best foresight resolve rate first. Compare runs only on the same instances.
{% import "queries/macros/scores.sql" as s %}
{% import "queries/macros/reports.sql" as r %}
{% set metrics = ["anticipated", "resolved", "x", "y", "gap"] -%}
SELECT run, model, mode, {{ r.side_by_side(metrics) }}
FROM ({{ s.scores("results", ["run", "model", "mode"], metrics) }})
GROUP BY run, model, mode
ORDER BY mode, anticipated DESC NULLS LAST, resolved DESC NULLS LAST, y DESC NULLS LAST, run
