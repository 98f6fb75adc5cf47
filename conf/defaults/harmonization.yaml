Harmonization:
  methods: [none]
  batch: [centre]
  protect: []
  smooth: []
  on_missing_batch: refuse
  pool_below: 0
  empirical_bayes: parametric
  mean_only: false
  reference_batch: {}
  held_out_folds: 5
