# The five configurations of the IBSI reference manual (Zwanenburg et al., arXiv:1612.07003), all for CT.
# `params: ibsi:C` takes one as it is, and `params: {standard: "ibsi:C", bin_width: 10}` changes it.
A:
  by_slice: true
  round_intensities: true
  intensity_range: [-500, 400]
  bin_width: 25
B:
  by_slice: true
  spacing_mm: [2, 2, 0]
  round_intensities: true
  intensity_range: [-500, 400]
  bin_count: 32
C:
  spacing_mm: [2, 2, 2]
  round_intensities: true
  intensity_range: [-1000, 400]
  bin_width: 25
  ivh_bin_width: 2.5
D:
  spacing_mm: [2, 2, 2]
  round_intensities: true
  outlier_sigmas: 3
  bin_count: 32
E:
  spacing_mm: [2, 2, 2]
  interpolation: spline
  round_intensities: true
  intensity_range: [-1000, 400]
  outlier_sigmas: 3
  bin_count: 32
  ivh_bin_count: 1000
