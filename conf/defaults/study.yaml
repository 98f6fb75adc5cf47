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
  protocol: nested
  experiments: []
  seed: 0
  spark: {}
  mlflow: {}

Reference:
  centres: []
  subjects: []

Tracking:
  tracking_uri: null
