-- A row that gave no scan, because others contradicted it, is left out.
SELECT c.item, s.scan_id, r.* EXCLUDE (version, features)
FROM table_rows r JOIN current_tables c USING (version)
LEFT JOIN scans s USING (centre, subject, visit, sequence, phase)
WHERE r.line IS NOT NULL AND (r.key IS NULL OR s.scan_id IS NOT NULL)
