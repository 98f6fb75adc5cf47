CREATE TABLE forgotten (
  tombstone STRING COMMENT 'The person_id that ingestion must keep out.'
) COMMENT 'People removed by radlake forget.'
