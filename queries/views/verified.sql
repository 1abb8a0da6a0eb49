-- The rows that an export puts in the split `verified`, excluded ones among them.
SELECT * FROM instances WHERE array_has(splits, 'verified')
