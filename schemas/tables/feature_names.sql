CREATE TABLE feature_names (
  names_key STRING COMMENT 'Hash of the ordered name list.',
  position INT COMMENT 'Place in the vector, counted from 1.',
  feature STRING COMMENT 'The feature name.'
) COMMENT 'Names of the values in packed vectors. Append-only.'
