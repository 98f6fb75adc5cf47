"""Tests each centre's scans that came after a frozen fit against those that the fit learned from.

A test reads a bounded sample, the scans with the lowest `person_id`, so its cost does not grow with the lake.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import pandas as pd
import pyarrow as pa

from radlake.cell import Cell
from radlake.harmonize.drift import FEWEST_PEOPLE, MOST_PEOPLE, drifted
from radlake.harmonize.tasks import Harmonizer, Members
from radlake.stages.context import Context
from radlake.stages.harmonize.cohort import Cohort
from radlake.stages.harmonize.fitting import Fit, harmonizer

ALGORITHM = 2

_CELL = ", ".join(Cell.columns())
_NUMBERED = """
SELECT scan_id, centre, CAST(dense_rank() OVER (PARTITION BY centre ORDER BY person_id) AS INT) AS person,
  CAST(row_number() OVER (ORDER BY person_id, scan_id) AS INT) AS place
FROM cohort WHERE centre IN (
  SELECT centre FROM cohort
  SEMI JOIN (SELECT scan_id FROM harmonized SEMI JOIN current_tasks t ON t.key = task WHERE NOT fitted)
    USING (scan_id)
) ORDER BY place
"""
_SIDES = f"""
SELECT centre, {_CELL}, fitted, bit_count(bitstring_agg(person, 0, {{most}})) AS n,
  min(place, {MOST_PEOPLE}) AS places, arg_min(h.key, place, {MOST_PEOPLE}) AS keys
FROM harmonized h SEMI JOIN current_tasks t ON t.key = h.task JOIN numbered USING (scan_id) GROUP BY ALL
"""
_TESTS = f"""
SELECT centre, {_CELL}, coalesce(f.n, 0) AS n_fitted, l.n AS n_later, len(f.keys) AS n_fitted_scans,
  CASE WHEN f.n >= {FEWEST_PEOPLE} AND l.n >= {FEWEST_PEOPLE}
    THEN digest(json_array({ALGORITHM}, f.keys, l.keys)) END AS key,
  f.places || l.places AS places, f.keys || l.keys AS vector_keys
FROM (FROM sides WHERE NOT fitted) l SEMI JOIN frozen USING ({_CELL})
LEFT JOIN (FROM sides WHERE fitted) f USING (centre, {_CELL})
"""
_DUE = """
SELECT key, n_fitted_scans, vector_keys, places FROM tests ANTI JOIN drift_tests USING (key)
  WHERE key IS NOT NULL ORDER BY centre, key
"""
_RESULTS = f"""
SELECT centre, {_CELL}, n_fitted, n_later, shift_sd, p_value, false AS drifted
FROM tests LEFT JOIN drift_tests USING (key)
"""


@dataclass(frozen=True)
class DriftTest:
    """A row of `drift_tests`."""

    table: ClassVar[str] = "drift_tests"

    key: str
    shift_sd: float
    p_value: float


@dataclass(frozen=True)
class _Task:
    """The fitted scans come first. `places` number the scans from 1, in the order of the covariates."""

    key: str
    n_fitted_scans: int
    vector_keys: list[str]
    places: list[int]


def check(context: Context, cohort: Cohort, fits: Sequence[Fit]) -> pd.DataFrame:
    """Run the tests that are missing, and return the rows of `drift`."""
    lake, frozen = context.lake, [fit.cell.as_dict() for fit in fits if fit.frozen]
    if not frozen or not (numbered := lake.arrow(_NUMBERED, cohort=cohort.scans)):
        return pd.DataFrame()
    sides = lake.arrow(_SIDES.format(most=len(numbered)), numbered=numbered)
    tests = lake.arrow(_TESTS, sides=sides, frozen=pa.Table.from_pylist(frozen))
    work = partial(_test, harmonizer(context, cohort, numbered["scan_id"].to_numpy()))
    context.map(lake.arrow(_DUE, tests=tests), _Task, work, into=["drift_tests"], label="Checking for drift")
    rows = lake.sql(_RESULTS, tests=tests)
    for _, p_values in rows.dropna(subset="p_value").groupby("centre")["p_value"]:
        rows.loc[p_values.index, "drifted"] = drifted(p_values.tolist())
    return rows


def _test(shared: Harmonizer, task: _Task, rows: pd.DataFrame) -> Iterator[DriftTest]:
    scan_ids = shared.covariates.index[[place - 1 for place in task.places]].tolist()
    yield DriftTest(task.key, *shared.drift(Members(scan_ids, task.vector_keys), task.n_fitted_scans, rows))
