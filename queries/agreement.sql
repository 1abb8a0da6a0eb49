-- Cohen's kappa between every two judges, for each verdict that both gave on the same chains.
-- It is null where both always gave one and the same value, since chance then explains everything.
WITH said AS (
  -- Where a judge spoke again, after a repair or after the tests, the later verdict counts.
  -- Fairness is that of the first round, which every judge saw alike.
  SELECT instance_id, verdict, judge, value
  FROM verdicts
  WHERE value IS NOT NULL
  QUALIFY row_number() OVER (
    PARTITION BY instance_id, verdict, judge
    ORDER BY (stage LIKE '%rereview' OR stage = 'validated_rules') DESC, stage
  ) = 1
),
pairs AS (
  SELECT a.verdict, a.judge AS judge_a, b.judge AS judge_b, a.value AS value_a, b.value AS value_b
  FROM said a
  JOIN said b ON b.instance_id = a.instance_id AND b.verdict = a.verdict AND a.judge < b.judge
),
observed AS (
  SELECT verdict, judge_a, judge_b, count(*) AS chains, avg(CASE WHEN value_a = value_b THEN 1.0 ELSE 0.0 END) AS agreement
  FROM pairs
  GROUP BY verdict, judge_a, judge_b
),
margins AS (
  SELECT verdict, judge_a, judge_b, value, sum(by_a) * sum(1 - by_a) AS both_by_chance
  FROM (
    SELECT verdict, judge_a, judge_b, value_a AS value, 1 AS by_a FROM pairs
    UNION ALL
    SELECT verdict, judge_a, judge_b, value_b, 0 FROM pairs
  )
  GROUP BY verdict, judge_a, judge_b, value
),
expected AS (
  SELECT verdict, judge_a, judge_b, chains, agreement, CAST(sum(both_by_chance) AS DOUBLE) / (chains * chains) AS chance
  FROM observed
  JOIN margins USING (verdict, judge_a, judge_b)
  GROUP BY verdict, judge_a, judge_b, chains, agreement
)
SELECT
  verdict, judge_a, judge_b, chains,
  round(agreement, 3) AS agreement,
  round((agreement - chance) / nullif(1 - chance, 0), 3) AS kappa
FROM expected
ORDER BY verdict, judge_a, judge_b
