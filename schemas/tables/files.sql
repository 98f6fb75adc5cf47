CREATE TABLE files (
  key STRING COMMENT 'Hash of the source, path, size and modification time. Paths themselves are not stored.',
  member INT COMMENT 'Position in a zip archive; -1 for a plain file.',
  person_id STRING COMMENT 'Hash of centre and subject, when the subject is known.',
  kind STRING COMMENT 'image, structures, registration, file, other, damaged or forgotten.',
  digest STRING COMMENT 'Hash of the pixel data, or of the whole file.',
  header STRING COMMENT 'JSON: the listed DICOM tags that a series shares, or why the file is of no use.',
  own STRING COMMENT 'JSON: what differs from file to file, such as slice positions and scaling.',
  version INT COMMENT 'The version of the readers; null for the first.',
  vocabulary STRING COMMENT 'If a personal word was withheld from a name: hash of the words that the study selects by.',
  problem STRING COMMENT 'Why a file that belongs to no subject is of no use.',
  assignment STRING COMMENT 'JSON: what a path pattern says of a member of an archive.',
  member_name STRING COMMENT 'The path of such a member, without personal words.',
  personal ARRAY<INT> COMMENT 'Where the path spells out the name or birth date of the patient, as starts and ends.'
) COMMENT 'What each delivered file holds, so that an unchanged file is not opened again. Append-only.'
