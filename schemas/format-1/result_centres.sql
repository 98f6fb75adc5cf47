-- Format 1 kept every kind of result row in one table, and compared a centre with the score of all centres.
SELECT e.key, e.model, e.name AS metric, e.centre, v.value AS validation_value, e.value, e.ci_low, e.ci_high, e.n_subjects, e.note
FROM evaluations e
JOIN evaluations v ON v.key = e.key AND v.part = 'score' AND v.model = e.model AND v.name = e.name
WHERE e.part = 'centre_score'
