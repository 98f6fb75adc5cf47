# A synthetic cohort: three centres whose scanners differ in gain, contrast curve, noise and resolution.
# Survival is driven by the tumour's contrast and texture. Edit this file and use `radlake run` on it:
# only what you added is computed.
name: demo
lake: lake

sources:
  - path: incoming
    images: "{centre}/{subject}/{sequence}.nii.gz"
    masks: "{centre}/{subject}/seg.nii.gz"
    brain_masks: "{centre}/{subject}/brain.nii.gz"

regions:
  tumour: [1]

clinical:
  - path: clinical.csv
    columns: [age, sex, grade, days, event]

normalizations: [none, zscore, rescale, nyul]

extraction:
  params:
    setting: {resampledPixelSpacing: [3, 3, 3]}
    imageType: {Original: {}, Wavelet: {}, LoG: {sigma: [3, 4, 5]}}
  bin_counts: [32]

harmonization:
  methods: [none, shrinkage]
  batch: [centre]
  protect: [age, sex]

experiments:
  - name: survival
    kind: survival
    time: days
    event: event
    repeats: 5
  - name: centre-signal
    kind: centre-identification
    sequences: [T1wce]
    folds: 3
    trees: 50
    permutations: 20
