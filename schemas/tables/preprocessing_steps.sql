CREATE TABLE preprocessing_steps (
  key STRING COMMENT 'Hash of the visit, the step, its arguments and the algorithm version.',
  person_id STRING COMMENT 'Hash of centre and subject.',
  outcome STRING COMMENT 'JSON: its figures, transform and rows of volumes, or its refusal.'
) COMMENT 'The outcome of each costly step, so that a corrected mask repeats none. Append-only.'
