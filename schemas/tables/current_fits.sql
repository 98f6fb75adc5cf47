CREATE TABLE current_fits (
  stage STRING COMMENT 'extract, harmonize or models.',
  slot STRING COMMENT 'Hash of what is fitted: the cell and the settings, without the data.',
  key STRING COMMENT 'The row of fits.'
) COMMENT 'The population fits in use.'
