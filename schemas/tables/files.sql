CREATE TABLE files (
  key STRING COMMENT 'Hash of the source, path, size and modification time. Paths themselves are not stored.',
  member INT COMMENT 'Position in a zip archive; -1 for a plain file.',
  person_id STRING COMMENT 'Hash of centre and subject, when the subject is known.',
  kind STRING COMMENT 'image, structures, registration, file, other, damaged or forgotten.',
  digest STRING COMMENT 'Hash of the pixel data, or of the whole file.',
  header STRING COMMENT 'JSON: the listed DICOM tags that a series shares, or why the file is of no use.',
  own STRING COMMENT 'JSON: what differs from file to file, such as slice positions and scaling.'
) COMMENT 'What each delivered file holds, so that an unchanged file is not opened again. Append-only.'
