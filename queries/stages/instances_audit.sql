-- A misspelt test id would leave the test in without a word.
SELECT
  concat(k.read_from, ': ', k.instance_id, ' has no test `', k.value, '` to drop') AS problem,
  concat('`foresight show ', k.instance_id, ' --all` lists its tests') AS hint
FROM corrections k
JOIN instances i ON i.instance_id = k.instance_id
LEFT ANTI JOIN (
  SELECT instance_id, test['test_id'] AS test_id FROM (SELECT instance_id, unnest(removed_tests) AS test FROM instances)
) r ON r.instance_id = k.instance_id AND r.test_id = k.value
WHERE k.verdict = 'drop_test'
