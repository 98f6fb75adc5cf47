BaseExperiment:
  protocol: []              # the study's protocol
  subgroup: {}
  cohorts: null
  sequences: []             # an empty list takes all there are
  phases: []
  regions: []
  normalizations: []
  discretizations: []
  harmonizations: []
  combine: []
  features: ["*"]
  exclude_features: []
  volume_feature: ["*shape_VoxelVolume", "*shape_MeshVolume", "*Volumetric_Volume*"]
  folds: 5
  repeats: null             # 2 to 10 by the cohort's size; 1 with selection and in centre experiments
  bootstraps: 1000
  rank_tests: false

OutcomeExperiment:
  clinical: []
  add_clinical: true
  baselines: []
  leave_one_centre_out: null  # for the recommended cell only
  model_options: {}
  train_centres: []
  protect_outcome: false
  stability: null
  rank_by: null
  test: {}
  l1_ratio: 0.5

Period:
  from: null
  before: null

Survival:
  predictors: {pca: 5}
  models: [cox]
  horizons: []
  penalty: 0
  events_per_predictor: 5

Classification:
  predictors: {}
  positive: null
  models: [forest]
  trees: 100
  penalty: 1

CentreExperiment:
  target: centre
  exclude_features: [shape]
  permutations: 20

CentreIdentification:
  predictors: {}
  trees: 100
  uninformative_above: 0.15

Divergence:
  redundancy: {method: r2, threshold: 0.9}
  threshold: 0.01
  rank_tests: true

Predictors:
  robust: null
  drop_affected: false
  redundancy: null
  selection: null
  pca: null

Redundancy:
  method: spearman
  threshold: 0.8

Selection:
  selectors: [univariate, forest, lasso]
  subsamples: 1000
  keep: 950
  nested_subsamples: 100
  nested_keep: 95
  fraction: 0.9
  agreement: 1
  p_value: 0.05
  trees: 100
  subjects_per_feature: 10

Stability:
  methods: 12
  threshold: 0.8
