"""Reads a study's cohort from its lake."""

import json
from collections import defaultdict

import pandas as pd
import pyarrow as pa

from radlake.errors import StudyError
from radlake.lake.reader import Lake
from radlake.study.cohort import CohortSteps, Spellings, build_cohort
from radlake.study.held_out import held_out_people
from radlake.study.study import Study

_CLINICAL = "SELECT person_id, visit, name, value FROM clinical_history WHERE replaced IS NULL"
_FROZEN = """
SELECT DISTINCT details FROM fits SEMI JOIN (FROM frozen_fits WHERE stage = 'harmonize') USING (key)
WHERE details IS NOT NULL
"""
# A fit that has had an enrolment also lists those people, who rightly include a new test centre's.
_TAUGHT = """
SELECT count(DISTINCT person_id) AS n FROM (
  SELECT unnest(person_ids) AS person_id FROM fits SEMI JOIN (FROM frozen_fits WHERE stage <> 'models')
    USING (key)
  WHERE coalesce(json_array_length(details, '$.enrolments'), 0) = 0
) SEMI JOIN people USING (person_id)
"""


def cohort_table(study: Study, lake: Lake) -> pd.DataFrame:
    """Return the scans that `cohort` keeps, indexed by scan_id and sorted by it.

    The columns are those of `scans`, the declared clinical columns, the other columns of manifests and
    feature tables, and `variables`; of two with one name, the later wins wherever it has a value. Numeric
    columns are float and all others are text, dates as 2024-01-31. Missing is NaN.
    """
    return _steps(study, lake).table


def _steps(study: Study, lake: Lake) -> CohortSteps:
    return build_cohort(study, lake.arrow("FROM scans"), lake.arrow(_CLINICAL), frozen_spellings(lake))


def people_held_out(study: Study, lake: Lake) -> list[str]:
    """Return the `person_id` of everyone whom a test set keeps from fits, whether or not `cohort` keeps them.

    Raises:
        StudyError: A frozen fit was learned from any of them.
    """
    if not any(each.test_set() for each in study.experiments):
        return []
    people = sorted(held_out_people(study.experiments, _steps(study, lake).derived))
    if taught := lake.rows(_TAUGHT, people=pa.table({"person_id": pa.array(people, pa.string())}))[0]["n"]:
        raise StudyError(
            f"The frozen fits were learned from {taught:,} people who are now in a test set; use "
            "`radlake freeze --release`, run, and freeze again."
        )
    return people


def frozen_spellings(lake: Lake) -> Spellings:
    """Return the levels of each batch and protected variable, as the frozen harmonizations spell them."""
    spellings: dict[str, set[str]] = defaultdict(set)
    for details in lake.arrow(_FROZEN)["details"].to_pylist():
        for name, levels in json.loads(details)["spellings"].items():
            spellings[name].update(levels)
    return spellings
