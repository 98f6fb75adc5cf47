CREATE TABLE decided (
  key STRING COMMENT 'Hash of the files of a person, the settings, and the rows that ingestion made of them.',
  person_id STRING COMMENT 'Hash of centre and subject.',
  version INT COMMENT 'The version of the readers.'
) COMMENT 'The states in which the images of a person need no further work. Append-only.'
