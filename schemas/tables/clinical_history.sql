CREATE TABLE clinical_history (
  person_id STRING COMMENT 'Hash of centre and subject.',
  centre STRING COMMENT 'The centre of the subject.',
  subject STRING COMMENT 'The identifier that the centre gave the person.',
  visit STRING COMMENT 'The visit that the value belongs to, or none when it holds for every visit.',
  name STRING COMMENT 'The declared column.',
  value STRING COMMENT 'The value as text, dates as 2024-01-31; null when missing or unreadable.',
  number DOUBLE COMMENT 'The value of a numeric column; a duration with a declared unit is in days.',
  sheet STRING COMMENT 'The file that it came from.',
  added BIGINT COMMENT 'The first Delta version of this table in which the value was in use.',
  replaced BIGINT COMMENT 'The first version in which it no longer was; null while it is in use.'
) COMMENT 'Every value that the declared clinical columns have had. A correction adds a row and closes the old one.'
