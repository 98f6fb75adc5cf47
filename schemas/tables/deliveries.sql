CREATE TABLE deliveries (
  centre STRING COMMENT 'The centre that delivered the item.',
  item STRING COMMENT 'The file, series, sheet row or scan.',
  status STRING COMMENT 'accepted, waiting, ignored or refused.',
  reason STRING COMMENT 'The cause and remedy, or the repairs and flags of an accepted item.',
  stage STRING COMMENT 'The step that judged the item.',
  person_id STRING COMMENT 'Hash of centre and subject, when the subject is known.'
) COMMENT 'What became of every delivered item.'
