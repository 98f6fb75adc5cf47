SELECT stage || c.person_id AS task, c.*, v.names_key
FROM current_vectors c JOIN vectors v USING (key) WHERE stage = 'harmonize'
