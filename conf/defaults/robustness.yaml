DerivedRegion:
  ring_mm: null
  by_slice: false
  minus: []
  within: null
  intensity_range: null
  min_voxels: 2
