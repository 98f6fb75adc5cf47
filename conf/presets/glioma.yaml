# Which intensity normalization suits each MR sequence for predicting survival in glioma?
# After Salome et al., Cancers 2023. Paths are relative to this file.
name: glioma
lake: glioma-lake

sources:
  - centre: my-hospital
    path: incoming/my-hospital          # DICOM in any layout: MR series, the planning CT and its RTSTRUCT
  # - centre: another-hospital          # NIfTI files, named by a pattern
  #   path: incoming/another-hospital
  #   images: "{subject}/{sequence}.nii.gz"
  #   masks: "{subject}/seg.nii.gz"

regions:
  tumour: ["GTV*"]                      # name patterns for RTSTRUCT and SEG; numbers for label maps

clinical:
  - path: clinical.csv                  # with several centres, add a column named centre
    subject: subject                    # the column that holds the DICOM PatientID
    columns: [days, event, age, grade, sex]

variables:
  grade: {type: categorical}

preprocessing:
  reorient: true
  bias_correction: true
  brain_extraction: true
  reconstruct: true                     # thick stacks in several planes become one volume
  register: true                        # sequences to T1wce, and the planning CT's contours with them

normalizations:
  [none, zscore, kde, gmm, whitestripe, nyul,
   csf, gm, wm, csf-gm, wm-csf, wm-gm, csf-mode, wm-mode, gm-mode]

extraction:
  params:                               # a PyRadiomics parameter file, inline or as a path
    setting: {resampledPixelSpacing: [2, 2, 2]}
    imageType: {Original: {}, Wavelet: {}, LoG: {sigma: [2, 3, 4]}}
  bin_counts: [16, 32, 48, 64, 128]     # methods are ranked by their mean over these
  mask_interpolation: linear

harmonization:
  methods: [none, combat, shrinkage]    # the paper used combat; shrinkage copes with small centres
  batch: [scanner]
  protect: [age, grade, sex]
  pool_below: 10                        # scanners with fewer scans share one batch
  on_missing_batch: pool

protocol: nested                        # as-published selects features before cross-validation, and flatters

experiments:
  - name: survival
    kind: survival
    time: days
    event: event
    sequences: []                       # all; or for example [T1wce, T1w, T2w, FLAIR]
    models: [cox, poisson]
    predictors:
      redundancy: {method: spearman, threshold: 0.8}
      selection:
        selectors: [univariate, forest, lasso]
        fraction: 0.9
        nested_subsamples: 100          # in each training fold
        nested_keep: 95
        subsamples: 1000                # as published, once on all subjects
        keep: 950
    folds: 5                            # the paper used 10
    stability: {methods: 12, threshold: 0.8}
    clinical: [age, grade, sex]
    add_clinical: false                 # a baseline only; true adds them to the features
    baselines: [clinical, volume]
    # protocol: [nested, as-published]  # run both, and see the `optimism` view
    # cohorts: recurrence               # a ranking for each level of a column
    # leave_one_centre_out: true
