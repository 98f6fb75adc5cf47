# Does harmonizing CT features by several acquisition settings help or harm a survival model?
# After Horng et al., Scientific Reports 2022. Paths are relative to this file.
name: lung-ct
lake: lung-ct-lake

sources:
  - centre: my-hospital
    path: incoming/my-hospital          # DICOM in any layout, with RTSTRUCT or SEG
    modality: CT

regions:
  tumour: ["GTV*"]                      # name patterns for RTSTRUCT and SEG; numbers for label maps

clinical:
  - path: clinical.csv                  # with several centres, add a column named centre
    subject: subject                    # the column that holds the DICOM PatientID
    columns: [days, event, sex, smoking, histology]

variables:                              # in a map the first matching pattern wins, and "*" is tried last
  vendor:
    from: manufacturer
    map: {"GE*": GE, "SIEMENS*": Siemens, "Philips*": Philips, "Toshiba*": Canon, "Canon*": Canon}
  sharpness:
    from: kernel
    map:                                # a kernel that is not listed stays unknown; add your own
      {STANDARD: smooth, SOFT: smooth, LUNG: sharp, "BONE*": sharp, EDGE: sharp,                # GE
       "[BI][1-4][0-9]*": smooth, "[BQ][a-z][1-4][0-9]*": smooth,                               # Siemens
       "[BI][5-9][0-9]*": sharp, "[BQ][a-z][5-9][0-9]*": sharp,
       A: smooth, B: smooth, D: sharp, E: sharp, L: sharp, "Y[A-D]": sharp,                     # Philips
       "FC[01][0-9]*": smooth, "FC[358][0-9]*": sharp,                                          # Canon
       "*": null}
  smoking: {type: categorical}
  histology: {type: categorical}

extraction:
  params:                               # a PyRadiomics parameter file, inline or as a path
    setting: {resampledPixelSpacing: [1, 1, 1]}
    imageType: {Original: {}}
  bin_widths: [25]

harmonization:
  # combat runs once for each batch variable. The last method is not the paper's; it copes with heavy tails.
  methods: [none, combat, opnested, opnested+gmm, opnested-gmm, shrinkage]
  batch: [vendor, sharpness, contrast]
  protect: [sex, smoking, histology]
  on_missing_batch: exclude
  pool_below: 5

experiments:
  - &survival
    name: survival
    kind: survival
    time: days
    event: event
    predictors: {pca: 5}
    folds: 5
    repeats: 2000                       # as in the paper; 200 gives nearly the same in a tenth of the time
    protocol: [nested, as-published]    # the `optimism` view compares them
    protect_outcome: true               # as-published only: the paper protects survival, which leaks it
    baselines: [volume]

  - <<: *survival
    name: survival-after-drop           # without the features that still differ by a batch variable
    predictors: {drop_affected: true, pca: 5}
