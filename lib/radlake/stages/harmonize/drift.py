"""Tests each centre's scans that came after a frozen fit against those that the fit learned from."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from radlake.harmonize.diagnostics import residualise
from radlake.harmonize.drift import FEWEST_PEOPLE, drifted, measure_drift
from radlake.keys import digest
from radlake.stages.context import Context, Group, Row
from radlake.stages.harmonize.cells import unpack
from radlake.stages.harmonize.fitting import stored_fits
from radlake.stages.harmonize.scoring import Harmonized

ALGORITHM = 1


@dataclass(frozen=True, eq=False)
class _Task:
    key: str
    scans: pd.DataFrame
    covariates: pd.DataFrame
    protect: tuple[str, ...]
    names: Mapping[str, list[str]]
    seed: int


def check(context: Context, harmonized: Sequence[Harmonized]) -> tuple[list[Row], dict[str, str]]:
    """Run the tests that are missing; each is stored in `fits`, without estimates.

    Returns:
        The rows of `drift`, and the key of the test in each slot.
    """
    study = context.study
    rows: dict[str, dict[str, Any]] = {}
    tasks: dict[str, _Task] = {}
    for each in harmonized:
        if not each.fit.frozen or each.scans["fitted"].all():
            continue
        cell = each.fit.cell
        for centre, scans in each.scans.groupby(cell.cohort["centre"]):
            people = cell.scans.loc[scans.index, "person_id"]
            sizes = {
                "n_fitted": people[scans["fitted"]].nunique(),
                "n_later": people[~scans["fitted"]].nunique(),
            }
            slot = digest("drift", each.fit.slot, centre)
            if sizes["n_later"]:
                rows[slot] = {"centre": centre, **each.fit.identity, **sizes, "drifted": False}
            if min(sizes.values()) >= FEWEST_PEOPLE:
                key, covariates = digest(slot, ALGORITHM, *scans["key"]), cell.covariates(study, scans.index)
                tasks[slot] = _Task(
                    key, scans, covariates, study.harmonization.protect, cell.names, study.seed
                )

    keys = {slot: task.key for slot, task in tasks.items()}
    missing = context.lake.missing("fits", keys.values())
    groups = [Group(task, list(task.scans["key"])) for task in tasks.values() if task.key in missing]
    context.aggregate("fits", groups, _test, label="Checking for drift")
    stored = stored_fits(context, keys.values(), "details")
    by_centre = defaultdict(list)
    for slot, key in keys.items():
        rows[slot] |= json.loads(stored[key]["details"])
        by_centre[rows[slot]["centre"]].append(rows[slot])
    for tested in by_centre.values():
        for row, flag in zip(tested, drifted([row["p_value"] for row in tested]), strict=True):
            row["drifted"] = flag
    return list(rows.values()), keys


def _test(task: _Task, rows: pd.DataFrame) -> Iterator[Row]:
    values = unpack(rows, task.scans["key"], task.names).to_numpy()
    table = pd.DataFrame(residualise(values, task.covariates, task.protect), index=task.scans.index)
    by_person = table.groupby([task.scans["fitted"], task.covariates["person_id"]]).mean()
    fitted = by_person.index.get_level_values(0).to_numpy(dtype=bool)
    shift, p_value = measure_drift(
        by_person[fitted].to_numpy(), by_person[~fitted].to_numpy(), seed=task.seed
    )
    yield {
        "key": task.key,
        "details": json.dumps({"shift_sd": shift, "p_value": p_value}),
        "person_ids": sorted(set(task.covariates["person_id"])),
    }
