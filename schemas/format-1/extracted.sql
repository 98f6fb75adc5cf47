SELECT stage || c.person_id AS task, c.*, v.names_key, v.grey_levels, 'accepted' AS status
FROM current_vectors c JOIN vectors v USING (key) WHERE stage = 'extract'
