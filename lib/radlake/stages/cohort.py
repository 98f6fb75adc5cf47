"""Reads a study's cohort from its lake."""

import json
from collections import defaultdict

import pandas as pd

from radlake.lake.reader import Lake
from radlake.study.cohort import Spellings, build_cohort
from radlake.study.study import Study

_CLINICAL = "SELECT person_id, visit, name, value FROM clinical_history WHERE replaced IS NULL"
_FROZEN = """
SELECT DISTINCT details FROM fits SEMI JOIN (FROM frozen_fits WHERE stage = 'harmonize') USING (key)
WHERE details IS NOT NULL
"""


def cohort_table(study: Study, lake: Lake) -> pd.DataFrame:
    """Return the scans that `cohort` keeps, indexed by scan_id and sorted by it.

    The columns are those of `scans`, the declared clinical columns, the other columns of manifests and
    feature tables, and `variables`; of two with one name, the later wins wherever it has a value. Numeric
    columns are float and all others are text, dates as 2024-01-31. Missing is NaN.
    """
    return build_cohort(study, lake.arrow("FROM scans"), lake.arrow(_CLINICAL), frozen_spellings(lake)).table


def frozen_spellings(lake: Lake) -> Spellings:
    """Return the levels of each batch and protected variable, as the frozen harmonizations spell them."""
    spellings: dict[str, set[str]] = defaultdict(set)
    for details in lake.arrow(_FROZEN)["details"].to_pylist():
        for name, levels in json.loads(details)["spellings"].items():
            spellings[name].update(levels)
    return spellings
