Source:
  centre: null
  path: null
  manifest: null

  images: null
  masks: []
  brain_masks: null
  csf: null
  gm: null
  wm: null
  transforms: null
  transform_to: target
  nifti_transform: null

  constants: {}
  modality: []
  sequence: null
  sequences: {}
  visit: null
  visit_from: null
  visit_days: 30
  phase: null
  phases: {}
  masks_span_phases: false
  regions: null

  series: []
  ignore_series: []
  echo_ms: null
  select: {}
  may_vary: []
  prefer: [3d]
  resample_slices: false
  wait: true
  settle_minutes: 0

Region:
  names: []
  labels: []
  merge: false
  threshold: null
  lesions: all
  border: flag
  min_voxels: 8
