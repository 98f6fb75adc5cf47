CREATE TABLE drift_tests (
  key STRING COMMENT 'Hash of the vectors on each side and the algorithm version.',
  shift_sd DOUBLE COMMENT 'As in drift.',
  p_value DOUBLE COMMENT 'As in drift.'
) COMMENT 'Every test of drift that has been run; drift shows the current ones. Append-only.'
