CREATE TABLE companions (
  scan_id STRING COMMENT 'The scan that the companion came with.',
  person_id STRING COMMENT 'Hash of centre and subject.',
  role STRING COMMENT 'brain_mask, csf, gm, wm or gaps, the voxels that were not finite (all on the grid of the scan), stack (on its own grid) or transform.',
  key STRING COMMENT 'Key in volumes; for a transform, a hash of its details.',
  details STRING COMMENT 'JSON. A stack has plane and slice_thickness_mm. A transform has matrix (4 by 4, LPS, from the frame named by to into that of the scan) and to (target or planning_ct).'
) COMMENT 'Supplied masks, tissue maps, further stacks and transforms.'
