# Does normalization remove the centre from cardiac MR features, and does a diagnosis then transfer?
# After Campello et al., Scientific Reports 2022. Paths are relative to this file.
name: cardiac
lake: cardiac-lake

sources:                                # short-axis cine frames, for example incoming/centre-a/P001/ED.nii.gz
  - path: incoming
    images: "{centre}/{subject}/{phase}.nii.gz"
    masks: "{centre}/{subject}/{phase}_seg.nii.gz"
    sequence: cine
    modality: MR

regions:                                # labels of the masks
  LV: [1]
  MYO: [2]
  RV: [3]

clinical:
  - path: clinical.csv                  # columns centre, subject and diagnosis (healthy or HCM)
    subject: subject
    columns: [diagnosis]

# Replace centre-a and centre-b, here and below, by your two largest centres.
normalizations:
  - {method: none, bin_widths: [25]}
  - {method: rescale, over: image}
  - {method: zscore, over: image}
  - {method: histogram-matching, over: image, centres: [centre-a]}
  - {method: nyul, over: image, centres: [centre-a]}
  - {method: rescale, over: region}
  - {method: zscore, over: region}
  - {method: histogram-matching, over: region, centres: [centre-a]}
  - {method: nyul, over: region, centres: [centre-a]}
  # The same methods with another reference; the `reference_sensitivity` view compares them.
  - {method: histogram-matching, over: image, centres: [centre-b]}
  - {method: nyul, over: image, centres: [centre-b]}

extraction:
  params:                               # a PyRadiomics parameter file, inline or as a path
    setting: {resampledPixelSpacing: [1, 1, 0], force2D: true}   # thick slices: texture within the plane
    imageType: {Original: {}}
    featureClass: {shape: [], firstorder: [], glcm: [], glrlm: [], glszm: [], gldm: []}
  bin_widths: [0.05]

harmonization:
  methods: [none, quantile+combat, shrinkage]      # the paper used quantile+combat
  batch: [centre]

protocol: nested                        # as-published harmonizes before cross-validation

experiments:
  - name: divergence
    kind: divergence
    subgroup: {diagnosis: healthy}
    redundancy: {method: r2, threshold: 0.9}
    threshold: 0.01

  - name: centre-from-first-order
    kind: centre-identification
    subgroup: {diagnosis: healthy}      # one diagnosis, so that case mix cannot give the centre away
    features: [firstorder]
    rank_tests: true

  - name: centre-from-texture
    kind: centre-identification
    subgroup: {diagnosis: healthy}
    features: [texture]
    rank_tests: true

  - name: diagnosis
    kind: classification
    target: diagnosis
    positive: HCM
    combine: [regions, phases]
    exclude_features: [shape]
    train_centres: [centre-a, centre-b] # each in turn, tested at all the others
    repeats: 5
    rank_by: balanced_accuracy_unseen
    baselines: [volume]
    rank_tests: true
