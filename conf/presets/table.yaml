# Harmonize a table of features that you already have, and see what that does to a model.
# Paths are relative to this file.
name: table
lake: table-lake

sources:
  - features: features.csv              # one row per scan, with PyRadiomics', IBSI's or CaPTk's names
    # select: ["deep_*"]                # patterns for features with other names
    subject: subject                    # the column of identifiers
    centre: {column: centre}            # or a name, if the whole table is from one centre

clinical:
  - path: clinical.csv                  # CSV or Excel, with the same subject and centre columns
    subject: subject
    columns: [days, event, age, sex]    # only these enter the lake

harmonization:
  methods: [none, combat, shrinkage]    # shrinkage copes with small centres and several batch variables
  batch: [centre]                       # or any imported columns, such as [scanner, kernel]
  protect: [age, sex]                   # never the outcome

experiments:
  - name: centre-signal
    kind: centre-identification

  - name: survival
    kind: survival
    time: days
    event: event
    predictors: {pca: 5}
    repeats: 20
    clinical: [age, sex]                # added to the features, with the gain over them alone
    baselines: [clinical, centre]
    leave_one_centre_out: true

  # - name: response
  #   kind: classification
  #   target: response                  # list it under columns too
