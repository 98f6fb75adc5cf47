Normalization:
  method: none
  name: null
  over: auto              # the brain or the foreground, decided for each sequence
  bin_widths: []
  allow_ct: false
  centres: []
  subject: null
  output_range: null      # a scale that suits a bin width of 0.05
  options: {}

Extraction:
  params: null
  bin_counts: []
  bin_widths: []
  engine: radlake
  mask_interpolation: nearest
  by_modality: {}
  by_sequence: {}
