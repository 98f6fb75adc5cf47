# A first study: which normalization and harmonization predict survival best?
# Edit the two numbered parts. Paths are relative to this file.
name: starter
lake: starter-lake

# 1. Where the scans are.
sources:
  - path: incoming
    images: "{centre}/{subject}/{sequence}.nii.gz"
    masks: "{centre}/{subject}/seg.nii.gz"
  # - centre: lyon                      # DICOM with RTSTRUCT or SEG, in any layout
  #   path: /data/lyon
# regions:                              # needed only if a mask holds several regions
#   tumour: ["GTV*", 1]                 # names in RTSTRUCT and SEG; numbers in label maps

# 2. Where the outcomes are. Under columns, put your sheet's headers on the right.
clinical:
  - path: clinical.csv                  # or Excel
    subject: subject                    # the column of identifiers
    centre: any                         # or {column: Site}, if centres reuse identifiers
    columns:
      days: days
      event: event                      # 1 and 0, yes and no, or dead and alive
      age: age
    units: {days: days}                 # or weeks, months or years

normalizations: [none, zscore, rescale, nyul]

extraction:
  params:                               # a PyRadiomics parameter file, inline or as a path
    setting: {resampledPixelSpacing: [2, 2, 2]}
    imageType: {Original: {}, LoG: {sigma: [2, 3, 4]}}
  bin_counts: [32]

harmonization:
  methods: [none, shrinkage]
  batch: [centre]
  protect: [age]                        # never the outcome

experiments:
  - name: survival
    kind: survival
    time: {columns: days, zero: half-day}
    event: event                        # other codes: {column: event, map: {D: 1, NED: 0}}
    clinical: [age]
    add_clinical: false                 # age alone is a baseline; true adds it to the features

  # - name: mutation
  #   kind: classification
  #   target: mutation                  # list it under columns too
