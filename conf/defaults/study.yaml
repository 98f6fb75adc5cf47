Study:
  regions: {}
  clinical: []
  variables: {}
  cohort: {}
  preprocessing: {}
  normalizations: [none]
  extraction: {}
  reference: {}
  harmonization: {}
  robustness: {}
  protocol: nested
  experiments: []
  seed: 0
  worker_memory_gb: 3
  spark: {}
  mlflow: {}

Reference:
  centres: []
  subjects: []

Tracking:
  tracking_uri: null
  folder: null
