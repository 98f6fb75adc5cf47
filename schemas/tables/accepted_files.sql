CREATE TABLE accepted_files (
  person_id STRING COMMENT 'Hash of centre and subject.',
  source STRING COMMENT 'Hash of the centre and name of the source.',
  key STRING COMMENT 'Key of its description in files.',
  member INT COMMENT 'Position in a zip archive; -1 for a plain file.',
  anchor STRING COMMENT 'Hash by which a listing shows that the file is still there, whatever is now said of it; empty if the key serves.',
  assignment STRING COMMENT 'JSON: what a manifest or path said of it; empty for a folder of DICOM.',
  path STRING COMMENT 'How deliveries names it; empty for a slice.'
) COMMENT 'Accepted files, which stay in the study when they leave the source.'
