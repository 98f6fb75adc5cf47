# The reference pages. `docstrings` lists, under each heading, modules of lib/radlake or tests/.
keys:
  title: Study file keys
  lead: A blank default means that the key is off, empty or worked out as its meaning says.
  study_keys:
  docstrings: {How the file is read: study/file.py}
parameters:
  title: Parameter file keys
  parameter_keys:
commands:
  title: Commands
  commands:
views:
  title: Views and tables
  lead: A visit, phase, region or method that was not given is spelled `none`.
  views: [associations, batch_effects, clinical_history, companions, deliveries, drift, enrolments, exclusions, forgotten,
    harmonization_fits, harmonization_orders, method_tests, predictions, ranking, regions, scans, set_aside_features,
    withdrawn_results]
python:
  title: Python API
  python:
    Features: [radlake.extract_features, radlake.extract_maps]
    Studies: [radlake.run, radlake.open_lake, radlake.api.StudyLake.sql, radlake.api.StudyLake.features,
      radlake.register_catalogue]
    Prediction: [radlake.predict.load_model, radlake.predict.model.Model.predict, radlake.models.recipe.Recipe]
    Normalization: [radlake.normalize.normalize_image, radlake.normalize.read_scan, radlake.normalize.learn_standard,
      radlake.normalize.fit_map, radlake.normalize.segment_tissues, radlake.normalize.Map, radlake.normalize.Affine,
      radlake.normalize.Piecewise, radlake.normalize.Sample, radlake.normalize.Scan]
    Harmonization: [radlake.harmonize.transformers.Harmonizer, radlake.harmonize.transformers.Harmonizer.enrol,
      radlake.ShrinkageComBat, radlake.ComBat, radlake.JointComBat, radlake.CovBat, radlake.QuantileComBat,
      radlake.OPNestedComBat, radlake.harmonize.effects.affected, radlake.harmonize.effects.unaffected_features]
    Preprocessing: [radlake.imaging.visit.preprocess_visit]
    Your own methods: [radlake.normalize.register, radlake.features.filters.Filter, radlake.features.filters.register,
      radlake.features.families.Family, radlake.features.families.register, radlake.harmonize.register,
      radlake.models.learners.Learner, radlake.models.learners.Training]
    Errors: [radlake.RadlakeError, radlake.StudyError, radlake.Refusal]
images:
  title: Rules for images
  docstrings:
    Formats: readers/__init__.py
    Geometry of image files: formats/placement.py
    Path patterns: ingest/assignments.py
    Manifests: ingest/manifests.py
    DICOM series: readers/dicom_selection.py
    Visits and people: ingest/visits.py
    Values and units: readers/dicom_values.py
    SUV: readers/suv.py
    Sequence labelling: readers/sequences.py
    Masks: ingest/links.py
    Companions: ingest/companions.py
    What is refused: ingest/__init__.py
    Repeated deliveries: ingest/account.py
    What enters the lake: readers/dicom_fields.py readers/personal.py
    Limits: formats/__init__.py
tables:
  title: Rules for tables and sheets
  docstrings:
    Files: readers/tables.py
    Identifiers and centres: readers/labels.py
    Values: readers/kinds.py
    Clinical sheets: ingest/sheets/clinical.py
    Feature tables: readers/feature_tables.py
    New versions: readers/endings.py
    Variables: readers/variables.py
    Outcomes: readers/outcomes.py
preprocessing:
  title: Rules of preprocessing and normalization
  docstrings:
    What happens to a visit: imaging/visit.py
    Quality figures and refusals: extract/preprocessing.py
    Registration: imaging/registration.py
    Bias correction: imaging/bias.py
    Reconstruction: imaging/reconstruction.py
    Brain extraction: imaging/brain.py imaging/hdbet.py
    Which voxels a normalization uses: normalize/scan.py
    White matter and tissues: normalize/sequences.py normalize/tissues.py
    Landmarks and templates: normalize/matching.py
    When a normalization is refused: normalize/fitting.py
features:
  title: Rules of feature extraction
  docstrings:
    Feature classes: features/families/__init__.py
    Refused settings: features/settings.py
    Limits and undefined values: features/checks.py
    Local binary patterns: features/patterns.py
    Voxel maps: features/maps/__init__.py
    Lists of scans: scans/batch.py
    DICOM folders: scans/dicom.py
    IBSI configurations: features/ibsi/params.py
    IBSI image processing: features/ibsi/processing.py
    IBSI names: features/ibsi/tags.py
    IBSI filters: features/filters/convolutional.py
    IBSI limits: features/ibsi/__init__.py
    Work shared across settings: features/grid.py
    The PyRadiomics engine: features/reference.py
harmonization:
  title: Rules of harmonization
  docstrings:
    Methods: harmonize/__init__.py
    Shrinkage: harmonize/shrinkage.py
    OPNested: harmonize/opnested.py
    Awkward batches and features: harmonize/batches.py
    Held-out batch effects: harmonize/held_out.py
    Enrolment: harmonize/enrolment.py
    Drift: harmonize/drift.py
    Covariates in Python: harmonize/known_rows.py
    Your own method: harmonize/outside.py
experiments:
  title: Rules of experiments
  docstrings:
    The recommendation: models/choice.py
    A new centre: models/new_centre.py
    Cross-validation: models/validation.py
    Intervals: models/resampling.py
    Metrics: models/metrics.py
    Test sets: study/held_out.py models/holdout.py
    Coefficients: models/terms.py
    Curves: models/curves.py
    Elastic nets: models/learners/elastic_net.py
    Centre identification: models/identification.py
    Divergence: models/divergence.py
    Perturbations: imaging/perturbations.py extract/perturbed.py
    Intraclass correlations: robustness/icc.py
report:
  title: Rules of reports and predictions
  docstrings:
    The report: report/__init__.py
    Figures: report/figures/__init__.py
    Pictures and their flags: report/pictures/choice.py
    What may be shared: report/gather.py
    Limits of the report: report/facts.py
    A patient's files: predict/files.py
    A patient's variables: predict/variables.py
    A table of patients: predict/tables.py
    Scores: predict/scoring.py
    Scoring the lake: stages/predict.py
    Frozen models: predict/choice.py
    Models in MLflow: tracking/packaging.py
    What a model reveals: tracking/privacy.py
lake:
  title: Rules of the lake
  docstrings:
    On disk: lake/__init__.py
    Export: lake/export.py
    Crashes: lake/jobs.py
    Housekeeping and repair: lake/repair.py
    Forgetting a subject: stages/forget.py
    MLflow: tracking/__init__.py
evidence:
  title: Measured accuracy
  docstrings:
    Agreement with PyRadiomics: tests/features/oracle.py
    IBSI compliance: tests/features/compliance.py
    Speed of filters and voxel maps: tests/benchmarks/bench_filters.py
    Preprocessing: tests/imaging/heads.py
    Normalization: tests/benchmarks/bench_normalize.py
    Harmonization against its references: tests/benchmarks/bench_harmonize.py
    Harmonization in new patients: tests/benchmarks/harmonization_quality.py
    Experiments on public data: tests/models/test_papers.py
    Experiments on synthetic cohorts: tests/benchmarks/bench_answer.py
