CREATE TABLE result_status (
  key STRING COMMENT 'The result_key: hash of the vectors read, outcomes, covariates, settings and algorithm version.',
  failure STRING COMMENT 'Why it was refused, with the remedy; null if it has results.'
) COMMENT 'One row per evaluation, written after all its other rows. Append-only.'
