# Lung metastases in 24 soft-tissue sarcoma patients (Vallières et al. 2015), from T1 MR of three vendors.
name: sts
lake: sts-lake

sources:
  - centre: montreal
    path: ../../../shared/data/ibsi-sts/dicom
    modality: MR
    sequence: T1w

regions:
  tumour: ["GTV_Mass*"]

clinical:
  - path: ../../../shared/data/clinical-sheets/INFOclinical_STS.xlsx
    subject: Patient ID
    columns: [LungMets]

variables:
  vendor:
    from: manufacturer
    map: {"GE*": GE, "SIEMENS*": Siemens, "Philips*": Philips, "Varian*": null}

normalizations: [none, zscore, rescale, nyul]

extraction:
  params:
    setting: {resampledPixelSpacing: [2, 2, 2]}
    imageType: {Original: {}, Wavelet: {}, LoG: {sigma: [2, 3, 4]}}
  bin_counts: [32, 64]

harmonization:
  methods: [none, combat, shrinkage]
  batch: [vendor]
  on_missing_batch: exclude

experiments:
  - name: metastases
    kind: classification
    target: LungMets
    models: [logistic]
    predictors: {pca: 3}
    folds: 3
