SELECT 'preprocess' || person_id AS task, * FROM quality_figures
