SELECT * FROM current_vectors WHERE stage = 'tables'
