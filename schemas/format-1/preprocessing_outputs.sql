SELECT 'preprocess' || person_id AS task, * FROM preprocessed
