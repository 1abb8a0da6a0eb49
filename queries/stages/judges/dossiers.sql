-- What the eligibility and attribution judges read about a chain.
{% import "queries/macros/judges.sql" as m %}
WITH suspect AS (
  SELECT u.instance_id, u.suspect, u.title, u.text, d.related_patch, d.patch
  FROM suspects u
  JOIN shortlist_diffs d ON d.instance_id = u.instance_id AND d.head_sha = u.head_sha AND d.role = 'suspect'
  WHERE d.error IS NULL
),
rivals AS (
  SELECT
    instance_id,
    string_agg(concat('Suspect ', suspect, ': ', title, chr(10), related_patch), chr(10) ORDER BY suspect) AS rivals
  FROM suspect
  WHERE suspect > 1
  GROUP BY instance_id
)
SELECT
  s.instance_id, CAST(s.gap_days AS BIGINT) AS gap_days,
  pr1.text AS pr1_text, pr1.related_patch AS pr1_related_patch, pr1.patch AS pr1_other_patch,
  {{ m.text_of("pr2") }} AS pr2_text, fix.patch AS pr2_patch, fix.test_patch AS pr2_test_patch,
  rivals.rivals
FROM shortlist s
JOIN suspect pr1 ON pr1.instance_id = s.instance_id AND pr1.suspect = 1
JOIN shortlist_diffs fix ON fix.instance_id = s.instance_id AND fix.role = 'fix' AND fix.error IS NULL
JOIN changes pr2 ON pr2.repo = s.repo AND pr2.head_sha = s.pr2_head_sha
LEFT JOIN rivals ON rivals.instance_id = s.instance_id
ORDER BY s.instance_id
