DerivedRegion:
  ring_mm: null
  by_slice: false
  minus: []
  within: null
  intensity_range: null
  min_voxels: 2

Robustness:
  perturbations: 0
  strength: {}
  readers: []
  retest: []
  scanners: []
  centres: []

Strength:
  noise: 1
  rotation_degrees: 10
  shift_voxels: 0.5
  grow_mm: 2
  contour_mm: 1
  gain: 0.2
  contrast: 0.2
  bias: 0.1
