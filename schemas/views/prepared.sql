-- The volumes that extraction reads, all of one scan on one grid: preprocessed, or as delivered when every step is off.
-- The derived regions are among them.
SELECT scan_id, person_id, role, name, key FROM preprocessed WHERE key IS NOT NULL
UNION ALL
SELECT d.scan_id, d.person_id, 'region' AS role, d.region AS name, d.key
FROM derived_regions d JOIN current_tasks t ON t.key = d.task WHERE d.key IS NOT NULL
UNION ALL
SELECT scan_id, person_id, role, name, key
FROM (
  SELECT scan_id, person_id, 'image' AS role, 'image' AS name, image_key AS key FROM scans WHERE image_key IS NOT NULL
  UNION ALL
  SELECT scan_id, person_id, 'region' AS role, region AS name, mask_key AS key FROM regions
  UNION ALL
  SELECT scan_id, person_id, role, role AS name, key FROM companions WHERE role IN ('brain_mask', 'csf', 'gm', 'wm')
) AS delivered
WHERE NOT EXISTS (SELECT 1 FROM preprocessed)
