CREATE TABLE withdrawn_results (
  result_key STRING COMMENT 'A result that can no longer be reproduced.'
) COMMENT 'Results that included a person who has since been forgotten. Append-only.'
