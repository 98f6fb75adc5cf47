CREATE TABLE fits (
  key STRING COMMENT 'Hash of the reference rows, the settings and the algorithm version.',
  estimates STRING COMMENT 'JSON: landmarks, a template, harmonization estimates or a model; null when refused.',
  details STRING COMMENT 'JSON: diagnostics of the fit.',
  person_ids ARRAY<STRING> COMMENT 'The people it was learned from.',
  person_id STRING COMMENT 'Set when the fit is data of one person, as a template is.',
  reason STRING COMMENT 'Why the fit was refused.'
) COMMENT 'Population fits. Append-only.'
