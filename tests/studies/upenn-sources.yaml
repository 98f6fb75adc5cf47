# UPENN-GBM (Bakas et al. 2022, TCIA, CC BY 4.0): CaPTk features of the enhancing tumour in four sequences.
name: upenn-gbm
lake: upenn-lake

sources:
  - &table
    features: ../../../shared/data/upenn-gbm/Radiomic_Features_CaPTk_automaticsegm_T1_ET.csv
    centre: upenn
    subject: SubjectID
    subject_pattern: &identifier '^(?P<subject>.+)_(?P<visit>\d+)$'   # 11 is the baseline scan, 21 a follow-up
    modality: MR
    region: enhancing
    sequence: T1w
    prefix: T1_ET_
  - <<: *table
    features: ../../../shared/data/upenn-gbm/Radiomic_Features_CaPTk_automaticsegm_T1GD_ET.csv
    sequence: T1wce
    prefix: T1GD_ET_
  - <<: *table
    features: ../../../shared/data/upenn-gbm/Radiomic_Features_CaPTk_automaticsegm_T2_ET.csv
    sequence: T2w
    prefix: T2_ET_
  - <<: *table
    features: ../../../shared/data/upenn-gbm/Radiomic_Features_CaPTk_automaticsegm_FLAIR_ET.csv
    sequence: FLAIR
    prefix: FLAIR_ET_

clinical:
  - path: ../../../shared/data/upenn-gbm/UPENN-GBM_clinical_info_v2.1.csv
    subject: ID
    subject_pattern: *identifier
    columns:
      sex: Gender
      age: Age_at_scan_years
      days_to_death: Survival_from_surgery_days_UPDATED
      days_to_censoring: Survival_Censor
      status: Survival_Status
      idh1: IDH1
      mgmt: MGMT
      kps: KPS
      resection: GTR_over90percent
    missing: {idh1: NOS/NEC, mgmt: Indeterminate}

experiments:
  - &survival
    name: survival
    kind: survival
    time: [days_to_death, days_to_censoring]
    # Those whose date of death is uncertain have only the time at which they were last seen.
    event: {column: status, map: {"Lost to Follow-up": 0, "Deceased - uncertain*": 0}}
    models: [cox, poisson]
    predictors: {redundancy: {}, selection: {}}
    protocol: [nested, as-published]
    clinical: [age, sex, idh1, resection]
    add_clinical: false
    baselines: [clinical, volume]

  - <<: *survival
    name: all-sequences-and-clinical
    protocol: nested
    combine: [sequences]
    add_clinical: true
