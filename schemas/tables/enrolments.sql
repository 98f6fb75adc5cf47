CREATE TABLE enrolments (
  sequence STRING COMMENT 'The sequence.',
  phase STRING COMMENT 'The phase.',
  region STRING COMMENT 'The region.',
  normalization STRING COMMENT 'The image normalization, or none.',
  discretization STRING COMMENT 'count:N or width:W; none for an imported table.',
  harmonization STRING COMMENT 'The harmonization, or none.',
  variable STRING COMMENT 'The batch variable.',
  level STRING COMMENT 'The new centre, scanner or other level.',
  n_scans INT COMMENT 'The scans that its estimates were learned from.'
) COMMENT 'Batch levels that radlake enrol added to frozen fits.'
