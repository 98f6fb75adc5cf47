-- The recommended cell of each nested survival or classification comparison, refitted on all its subjects.
-- recipe is JSON for radlake.models.recipe.Recipe.from_json; its blocks name the sequences, phases and regions that it reads.
SELECT
  c.experiment, c.kind, c.protocol, c.cohort, c.sequence, c.phase, c.region,
  c.normalization, c.discretization, c.harmonization,
  e.model, w.metric, w.corrected_value, w.corrected_ci_low, w.corrected_ci_high, c.n_subjects, e.recipe, c.result_key
FROM experiment_cells c
JOIN result_recipes e ON e.key = c.result_key
JOIN ranking w ON w.experiment = c.experiment AND w.protocol = c.protocol AND w.cohort = c.cohort
  AND w.sequence = c.sequence AND w.phase = c.phase AND w.region = c.region AND w.place = 1
WHERE c.role = 'model'
