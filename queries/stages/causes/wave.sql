-- The chains that wait to be validated, in the order of their turns. The repositories take turns.
{% import "queries/macros/growth.sql" as growth %}
-- This many tries count as one place in the sample, so a barren repository does not take every turn.
{% set tries_for_a_place = 10 %}
{% set lost_to = {
  "pr1": ["env_failed_pr1", "pr1_f2p_zero", "no_pr1_failure", "pr1_p2p_zero", "pr1_base_broken", "x_needs_unstated_words",
    "statement_too_thin", "too_many_new_tests", "tests_expect_unstated_value"],
  "pr2": ["env_failed_pr2", "pr2_not_fail_to_pass", "pr2_base_broken"],
} %}
WITH
-- Only what a change loses by itself is learnt from. How hard a chain is shows in other fates, and
-- learning from those would favour regressions, which an empty patch passes.
losses AS (
  SELECT
    e.repo, e.pr1_head_sha, e.pr2_head_sha, date_part('year', c.created_at) AS year,
    coalesce(array_has({{ lost_to.pr1 }}, e.fate), false) AS to_pr1, coalesce(array_has({{ lost_to.pr2 }}, e.fate), false) AS to_pr2
  FROM earlier_chains e JOIN candidates c ON c.instance_id = e.instance_id
  WHERE e.was_validated
),
-- A year that has had no turn counts as if two of three chains had survived.
years AS (
  SELECT repo, year, (count(*) FILTER (WHERE NOT to_pr1 AND NOT to_pr2) + 2.0) / (count(*) + 3.0) AS survival
  FROM losses GROUP BY repo, year
),
ranked AS (
  SELECT
    j.instance_id, j.repo, r.synthetic, coalesce(e.was_likeliest, false) AS was_likeliest,
    array_has({{ added }}, j.instance_id) OR coalesce(k.decision = 'accept', false) AS is_asked_for,
    row_number() OVER (PARTITION BY j.repo ORDER BY j.score DESC NULLS LAST, j.instance_id) AS place,
    j.score * coalesce(y.survival, 2.0 / 3.0) * CASE WHEN one.repo IS NULL AND two.repo IS NULL THEN 1.0 ELSE 0.01 END AS promise
  FROM judged j
  JOIN repositories r ON r.repo = j.repo
  LEFT JOIN candidates c ON c.instance_id = j.instance_id
  LEFT JOIN years y ON y.repo = j.repo AND y.year = date_part('year', c.created_at)
  {% for pr, name in [["pr1", "one"], ["pr2", "two"]] -%}
  LEFT JOIN (SELECT DISTINCT repo, {{ pr | safe }}_head_sha AS sha FROM losses WHERE to_{{ pr | safe }}) {{ name | safe }}
    ON {{ name | safe }}.repo = j.repo AND {{ name | safe }}.sha = j.{{ pr | safe }}_head_sha
  {% endfor -%}
  LEFT JOIN earlier_chains e ON e.instance_id = j.instance_id
  LEFT JOIN curation k ON k.instance_id = j.instance_id
  WHERE j.kept AND NOT {{ only | length > 0 }} AND k.decision IS DISTINCT FROM 'reject'
    {% if since %}AND ({{ growth.is_new("c.created_at", since) }} OR array_has({{ added }}, j.instance_id)){% endif %}
),
waiting AS (
  SELECT *, row_number() OVER (PARTITION BY repo, is_asked_for ORDER BY promise DESC NULLS LAST, place) AS turn
  FROM ranked
  WHERE NOT was_likeliest AND (is_asked_for OR {{ limit }} = 0 OR place <= {{ limit }})
)
{% if target %},
tally AS (
  SELECT
    repo, count(*) AS tried, bool_or(fate = 'over_repo_cap') AS is_full,
    -- A chain that waits for a model holds its place.
    count(*) FILTER (WHERE fate IN ('sampled', 'not_drawn') OR ends_with(fate, '_pending')) AS sampled,
    count(*) FILTER (WHERE fate IN ('sampled', 'not_drawn') AND y_is_free) AS free
  FROM earlier_chains WHERE repo IN (SELECT repo FROM repositories) GROUP BY repo
),
expected AS (
  SELECT
    w.*, greatest(coalesce((sampled + 1.0) / (tried + 1.0), 1.0), 1.0 / {{ tries_for_a_place }}) AS yield,
    coalesce(greatest(CAST(sampled AS DOUBLE), CAST(tried AS DOUBLE) / {{ tries_for_a_place }}), 0.0) AS places
  FROM waiting w LEFT JOIN tally t ON t.repo = w.repo
  WHERE is_asked_for OR is_full IS NOT TRUE
),
-- Each turn goes to the repository that would then have the fewest places.
queued AS (
  SELECT *, sum(CASE WHEN is_asked_for THEN 0.0 ELSE yield END)
    OVER (ORDER BY places + turn * yield, instance_id ROWS UNBOUNDED PRECEDING) - yield AS ahead
  FROM expected
)
SELECT instance_id, repo, is_asked_for OR synthetic AS at_once
-- Chains whose whole Y an empty patch earns hold at most a third of the places.
FROM queued CROSS JOIN (SELECT coalesce(sum(sampled) - greatest(sum(free) - {{ target }} / 3, 0), 0) AS held FROM tally)
WHERE is_asked_for OR held + ahead < {{ target }} - 1e-6
ORDER BY ahead, instance_id
{% else %}
SELECT instance_id, repo, is_asked_for OR synthetic AS at_once FROM waiting ORDER BY turn, instance_id
{% endif %}
