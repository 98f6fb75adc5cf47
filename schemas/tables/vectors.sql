CREATE TABLE vectors (
  key STRING COMMENT 'Hash of the inputs, the settings and the algorithm version.',
  person_id STRING COMMENT 'Hash of centre and subject.',
  names_key STRING COMMENT 'Key of the ordered name list in feature_names.',
  vector ARRAY<DOUBLE> COMMENT 'Feature values, null where undefined; no array when the case was refused.',
  grey_levels INT COMMENT 'Grey levels of the unfiltered region after discretization.',
  gmm_group STRING COMMENT 'The mixture group that a GMM harmonization put the scan in.',
  reason STRING COMMENT 'Why the case was refused, or why some values are undefined.'
) COMMENT 'Packed feature vectors: extracted, imported and harmonized. Append-only.'
