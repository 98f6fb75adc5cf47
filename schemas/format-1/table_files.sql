-- Without a version, each feature table is parsed once more. Its vectors keep their keys.
SELECT 'features' AS kind, c.item, r.features, r.reason AS notes, false AS centre_assumed
FROM current_tables c JOIN table_rows r USING (version) WHERE r.line IS NULL
UNION ALL
SELECT DISTINCT 'sheet', item, NULL, NULL, true FROM deliveries
WHERE stage = 'sheets' AND contains(reason, 'taken to be from the study''s only centre')
