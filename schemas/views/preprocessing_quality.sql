-- One row per scan and quality figure of a preprocessing step.
SELECT s.scan_id, s.person_id, s.centre, s.subject, s.visit, s.sequence, s.phase, q.step, q.part, q.figure, q.value
FROM quality_figures AS q JOIN scans AS s ON s.scan_id = q.scan_id
