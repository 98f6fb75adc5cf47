CREATE TABLE intensity_maps (
  key STRING COMMENT 'Hash of the scan, its volumes, the settings, any population fit and the algorithm version.',
  person_id STRING COMMENT 'Hash of centre and subject.',
  region STRING COMMENT 'The region that it was fitted to; null when it serves the whole scan.',
  fitted_over STRING COMMENT 'The voxels that it was fitted to: image, foreground, brain or region.',
  voxel_count BIGINT COMMENT 'How many they are.',
  intensity_map STRING COMMENT 'JSON: the map; null when refused, and in a row that only holds landmarks.',
  map_digest STRING COMMENT 'Hash of the map alone, which the keys of its vectors include.',
  slope DOUBLE COMMENT 'Slope of a linear map.',
  intercept DOUBLE COMMENT 'Offset of a linear map.',
  landmarks ARRAY<DOUBLE> COMMENT 'For a matching method, the intensities of the scan at the quantiles that are matched.',
  fit_key STRING COMMENT 'For a matching method, the row of fits that the scan was matched to.',
  quantiles_before ARRAY<DOUBLE> COMMENT 'Percentiles 0, 1, ..., 100 of the fitted voxels.',
  quantiles_after ARRAY<DOUBLE> COMMENT 'The same after the map, in ascending order.',
  flag STRING COMMENT 'What a reader should know: a negative slope, a small divisor, tied landmarks.',
  reason STRING COMMENT 'Why no map could be fitted.'
) COMMENT 'Normalizations fitted to single scans. Append-only.'
