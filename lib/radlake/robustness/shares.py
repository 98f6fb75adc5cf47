"""What counts as a robust feature wherever shares of them are reported or weighed."""

from radlake.robustness.members import CELL

THRESHOLD = 0.75
"""A feature is robust when its ICC's whole interval lies above this."""

JUDGED = f"""
SELECT *, coalesce(ci_low > {THRESHOLD}, false)::INT AS robust FROM robustness
QUALIFY count(icc) OVER (PARTITION BY {CELL}, source) > 0
"""
"""The `robustness` view without the cells that have too few people. A feature with no ICC is not robust."""

BY_CELL = f"""
SELECT {CELL}, source, avg(robust) AS share, max(n_people) AS n_people FROM ({JUDGED}) GROUP BY ALL
  ORDER BY ALL
"""
