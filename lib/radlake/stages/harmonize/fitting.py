"""Decides which fit each cell and method uses, and makes the missing ones in a grouped aggregation."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import BaseModel

from radlake.errors import Refusal
from radlake.harmonize.batches import SMALLEST_BATCH, Batch, labels_of, prepare_batches, without_small_levels
from radlake.harmonize.diagnostics import Diagnosis, diagnose
from radlake.harmonize.fitted import Fitted
from radlake.harmonize.methods import fit_harmonization
from radlake.harmonize.opnested import Search
from radlake.harmonize.options import Harmonization
from radlake.keys import NONE, digest
from radlake.stages.context import Context, Group, Row
from radlake.stages.harmonize.cells import STAGE, Cell, unpack
from radlake.study.study import Study

ALGORITHM = 1


class Enrolment(BaseModel):
    """A level that was added to a frozen fit, and the key of the fit that first held it."""

    variable: str
    level: str
    n_scans: int
    key: str


class Details(BaseModel):
    """All that the driver needs of a fit, without its estimates. Stored in `fits.details`.

    Attributes:
        origin: The key of the fit before any enrolment.
        spellings: The levels that it knows, which the cohort keeps to once it is frozen.
    """

    origin: str
    n_scans: int
    batches: tuple[Batch, ...]
    spellings: dict[str, list[str]]
    set_aside: dict[str, str]
    search: Search | None
    gmm_feature: str | None
    warnings: tuple[str, ...]
    diagnosis: Diagnosis
    enrolments: tuple[Enrolment, ...] = ()


@dataclass(frozen=True, eq=False)
class Fit:
    """The fit that one cell uses for one method.

    Attributes:
        learned_from: The scans that this run knows to be behind the fit; none when it was frozen earlier.
        details: None when the fit was refused, for the `reason` given.
    """

    cell: Cell
    label: str
    slot: str
    key: str
    frozen: bool
    learned_from: pd.Index
    details: Details | None
    reason: str | None

    @property
    def identity(self) -> dict[str, str]:
        """The columns that name the cell and the method."""
        return {**self.cell.identity, "harmonization": self.label}


@dataclass(frozen=True, eq=False)
class _Task:
    settings: Harmonization
    seed: int
    fit_keys: dict[str, str]
    vector_keys: pd.Series
    covariates: pd.DataFrame
    names: Mapping[str, list[str]]


def settle_fits(context: Context, cells: Sequence[Cell]) -> list[Fit]:
    """Return every cell's fits: the frozen one where there is one, else that of today's reference set."""
    study, pinned = context.study, context.frozen(STAGE)
    lost = context.lake.missing("fits", pinned.values())
    pinned = {slot: key for slot, key in pinned.items() if key not in lost}
    training: dict[Cell, pd.DataFrame] = {}
    keys: dict[Cell, dict[str, str]] = {}
    for cell, positions, labels in _plans(study, cells):
        training[cell] = scans = cell.scans.iloc[positions]
        content = digest(
            ALGORITHM, study.harmonization.held_out_folds, *scans["key"], *scans["covariates_key"]
        )
        slots = {label: slot_of(study, cell, label) for label in labels}
        keys[cell] = {label: pinned.get(slot) or digest(slot, content) for label, slot in slots.items()}
    _fit_missing(context, keys, training)

    stored = stored_fits(context, [key for own in keys.values() for key in own.values()], "details, reason")
    fits = []
    for cell, own in keys.items():
        for label, key in own.items():
            slot, text = slot_of(study, cell, label), stored[key]["details"]
            scans = pd.Index([]) if slot in pinned else training[cell].index
            details = None if text is None else Details.model_validate_json(text)
            fits.append(Fit(cell, label, slot, key, slot in pinned, scans, details, stored[key]["reason"]))
    if pinned and (loose := sum(fit.details is not None and not fit.frozen for fit in fits)):
        context.say(
            f"{loose:,} harmonization fits are newer than the freeze; `radlake freeze` pins them too."
        )
    return fits


def stored_fits(context: Context, keys: Iterable[str], columns: str) -> dict[str, Row]:
    """Read some columns of `fits`, by key."""
    query = f"SELECT key, {columns} FROM fits WHERE key IN (SELECT unnest(?::VARCHAR[]))"
    return {row["key"]: row for row in context.lake.rows(query, [list(keys)])}


def slot_of(study: Study, cell: Cell, label: str) -> str:
    """Hash what is fitted, without the data."""
    settings = study.harmonization.key_fields(without=("methods", "held_out_folds"))
    return digest(STAGE, cell.identity, cell.recipe, label, settings, study.seed)


def spellings_of(fitted: Fitted) -> dict[str, list[str]]:
    """List the levels that a fit knows, by variable."""
    protected = {term.name: list(term.levels) for term in fitted.terms if term.levels}
    return protected | {batch.variable: [*batch.levels, *batch.pooled] for batch in fitted.batches}


def _plans(study: Study, cells: Sequence[Cell]) -> Iterator[tuple[Cell, NDArray[np.intp], list[str]]]:
    """Give each cell that has something to fit, the positions of its training scans, and its methods."""
    by_cohort: dict[int, tuple[NDArray[np.intp], list[str]]] = {}
    for cell in cells:
        if id(cell.cohort) not in by_cohort:
            scans = _training_scans(study, cell)
            by_cohort[id(cell.cohort)] = (
                cell.scans.index.get_indexer(scans.index),
                _labels(study, cell, scans),
            )
        positions, labels = by_cohort[id(cell.cohort)]
        if labels:
            yield cell, positions, labels


def _labels(study: Study, cell: Cell, training: pd.DataFrame) -> list[str]:
    """List the methods, and `none` too when there are batches to test it by."""
    methods = [label for label in study.harmonization.labels() if label != NONE]
    batches = cell.cohort.loc[training.index, list(study.harmonization.batch)]
    testable = any(len(set(labels_of(batches[variable]))) > 1 for variable in batches)
    return [NONE, *methods] if testable or (methods and len(training)) else methods


def _training_scans(study: Study, cell: Cell) -> pd.DataFrame:
    """Pick the reference scans, but for those of a batch that is too small and is not pooled."""
    settings = study.harmonization
    scans = cell.scans[cell.scans["in_reference"] & cell.scans["has_batch"]]
    if settings.pool_below or scans.empty:
        return scans
    levels = prepare_batches(settings, cell.cohort.loc[scans.index, list(settings.batch)])
    return scans.loc[without_small_levels(levels, SMALLEST_BATCH)]


def _fit_missing(
    context: Context, keys: Mapping[Cell, dict[str, str]], training: Mapping[Cell, pd.DataFrame]
) -> None:
    study = context.study
    missing = context.lake.missing("fits", [key for own in keys.values() for key in own.values()])
    earlier = {row["slot"] for row in context.lake.rows("SELECT slot FROM current_fits")}
    groups, refitted = [], 0
    for cell, scans in training.items():
        if wanted := {label: key for label, key in keys[cell].items() if key in missing}:
            covariates = cell.covariates(study, scans.index)
            task = _Task(study.harmonization, study.seed, wanted, scans["key"], covariates, cell.names)
            groups.append(Group(task, list(scans["key"])))
            refitted += sum(slot_of(study, cell, label) in earlier for label in wanted if label != NONE)
    if refitted:
        context.say(
            f"The reference set has changed, so {refitted:,} harmonizations are refitted and their earlier "
            "values move. `radlake freeze` prevents that."
        )
    context.aggregate("fits", groups, _fit_cell, label="Fitting harmonization")


def _fit_cell(task: _Task, rows: pd.DataFrame) -> Iterator[Row]:
    if rows.empty:
        reason = (
            f"no batch has {SMALLEST_BATCH} scans in the reference set; widen `reference`, or merge levels"
        )
        yield from ({"key": key, "reason": reason} for key in task.fit_keys.values())
        return
    features = unpack(rows, task.vector_keys, task.names)
    covariates = prepare_batches(task.settings, task.covariates)
    people = sorted(set(covariates["person_id"]))
    for label, key in task.fit_keys.items():
        try:
            fitted = fit_harmonization(label, task.settings, features, covariates, seed=task.seed)
            diagnosis = diagnose(fitted, task.settings, features, covariates, seed=task.seed)
        except Refusal as refusal:
            yield {"key": key, "person_ids": people, "reason": str(refusal)}
            continue
        details = Details(
            origin=key,
            n_scans=len(features),
            batches=fitted.batches,
            spellings=spellings_of(fitted),
            set_aside=fitted.set_aside,
            search=fitted.search,
            gmm_feature=fitted.gmm_feature,
            warnings=tuple(fitted.warnings()),
            diagnosis=diagnosis,
        )
        yield {
            "key": key,
            "estimates": fitted.to_json(),
            "details": details.model_dump_json(),
            "person_ids": people,
        }
