CREATE TABLE receipts (
  person_id STRING COMMENT 'Hash of centre and subject.',
  source STRING COMMENT 'Hash of the centre and name of the source.',
  receipts ARRAY<STRING> COMMENT 'The accepted rows of files, with what a manifest or path said about them.'
) COMMENT 'Accepted inputs, which stay in the study when their files leave the source.'
