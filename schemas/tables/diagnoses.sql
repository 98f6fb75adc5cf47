CREATE TABLE diagnoses (
  key STRING COMMENT 'Hash of the fit before any enrolment, the number of splits and the algorithm version.',
  diagnosis STRING COMMENT 'JSON: the counts; null when they could not be made.'
) COMMENT 'The batch effects that each harmonization fit leaves; batch_effects shows the current ones. Append-only.'
