-- The people in every result ever computed, and the rows of vectors that it read for them.
SELECT key AS result_key, person_id, scan_id, vector_keys
FROM result_scans
