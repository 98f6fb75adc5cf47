-- Each person's rows of a stage count as one task, until that stage first runs.
SELECT DISTINCT stage, stage || person_id AS key, person_id FROM current_vectors WHERE stage <> 'tables'
UNION ALL
SELECT DISTINCT 'preprocess', 'preprocess' || person_id, person_id FROM preprocessed
