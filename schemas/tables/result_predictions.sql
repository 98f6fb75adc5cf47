CREATE TABLE result_predictions (
  key STRING COMMENT 'The result_key.',
  model STRING COMMENT 'The model, such as cox or forest.',
  person_id STRING COMMENT 'Hash of centre and subject.',
  scan_id STRING COMMENT 'The scan; the first of them when sequences or phases are combined.',
  centre STRING COMMENT 'The scan''s centre.',
  positive STRING COMMENT 'The positive one of two classes.',
  observed STRING COMMENT 'event or censored; or the true class.',
  predicted STRING COMMENT 'The risk group, high or low; or the class predicted most often.',
  follow_up DOUBLE COMMENT 'Time to the event or to censoring.',
  score DOUBLE COMMENT 'The mean of scores.',
  scores ARRAY<DOUBLE> COMMENT 'The prediction in each repeat.',
  folds ARRAY<INT> COMMENT 'The fold that held the scan out, in each repeat.'
) COMMENT 'Out-of-fold predictions; read it through out_of_fold. Append-only.'
