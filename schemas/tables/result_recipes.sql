CREATE TABLE result_recipes (
  key STRING COMMENT 'The result_key.',
  model STRING COMMENT 'The model, such as cox or forest.',
  recipe STRING COMMENT 'JSON of a fitted radlake.models.recipe.Recipe.'
) COMMENT 'Models fitted on all their subjects; read it through models. Append-only.'
