-- The rows that an export puts in the split `test`, excluded ones among them.
SELECT * FROM instances WHERE array_has(splits, 'test')
