"""Adds a new centre or scanner to the frozen harmonization fits, from its own unlabelled scans."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import pandas as pd

from radlake.errors import RadlakeError, StudyError, listing, suggestion
from radlake.harmonize.batches import RELIABLE_BATCH, labels_of, without_small_levels
from radlake.harmonize.fitted import Fitted
from radlake.keys import digest
from radlake.stages import harmonize
from radlake.stages.context import Context, Group, Row
from radlake.stages.harmonize.cells import STAGE, load_cells, unpack
from radlake.stages.harmonize.fitting import Details, Enrolment, Fit, settle_fits, spellings_of, stored_fits
from radlake.stages.harmonize.scoring import harmonize_scans, with_features_of


@dataclass(frozen=True, eq=False)
class _Task:
    key: str
    frozen: Row
    vector_keys: pd.Series
    covariates: pd.DataFrame
    names: Mapping[str, list[str]]


def run(context: Context, *, variable: str, level: str) -> None:
    """Enrol one level of a batch variable from all its scans in the lake, then harmonize them.

    Other new levels that those scans bring, such as a new centre's scanner, are enrolled with it.
    """
    batch = context.study.harmonization.batch
    if variable not in batch:
        raise StudyError(f"'{variable}' is not a batch variable; {suggestion(variable, batch)}")
    if not context.frozen(STAGE):
        raise RadlakeError(
            "There are no frozen harmonization fits to enrol against; use `radlake freeze` first."
        )
    fits = [fit for fit in settle_fits(context, load_cells(context)) if fit.frozen]
    delivered = {label for fit in fits for label in labels_of(fit.cell.cohort[variable])} - {""}
    if level not in delivered:
        raise StudyError(
            f"No extracted scan has {variable} '{level}'; use `radlake run` after a delivery, or "
            + suggestion(level, sorted(delivered))
        )
    calibration = {
        fit: scans for fit in fits if (scans := _calibration_scans(fit, variable, level)) is not None
    }
    if not calibration:
        context.say(f"The frozen fits need no enrolment of {variable} '{level}'.")
        return
    ready = {fit: scans for fit, scans in calibration.items() if len(scans) >= RELIABLE_BATCH}
    short = listing(dict.fromkeys(fit.cell.describe() for fit in calibration if fit not in ready), most=5)
    shortage = (
        f"{variable} '{level}' cannot be enrolled in {short}: it takes at least {RELIABLE_BATCH} scans of "
        "each new batch level there. Deliver more."
    )
    if not ready:
        raise RadlakeError(shortage)

    enrolled = _enrol(context, ready)
    harmonize_scans(context, enrolled)
    pinned = context.frozen(STAGE) | {fit.slot: fit.key for fit in enrolled}
    context.publish("frozen_fits", [{"slot": slot, "key": key} for slot, key in pinned.items()], STAGE)
    harmonize.run(context)
    context.say(f"Enrolled {variable} '{level}' in {len(enrolled):,} fits. Earlier values are unchanged.")
    if short:
        context.say(shortage)


def _calibration_scans(fit: Fit, variable: str, level: str) -> pd.Index | None:
    """Pick the level's scans, bar those with another new level too rare to enrol; None if none are due."""
    batches = {batch.variable: batch for batch in fit.details.batches} if fit.details else {}
    if variable not in batches or level in batches[variable].levels:
        return None
    cohort = fit.cell.cohort[fit.cell.scans["has_batch"]]
    labels = pd.DataFrame({name: batch.labels(cohort) for name, batch in batches.items()}, index=cohort.index)
    labels = labels[labels[variable] == level]
    new = labels.mask(labels.isin({name: batch.levels for name, batch in batches.items()}))
    return without_small_levels(new, RELIABLE_BATCH) if len(new) else None


def _enrol(context: Context, calibration: Mapping[Fit, pd.Index]) -> list[Fit]:
    """Store each fit with the new level, and return the fits as they will be pinned."""
    frozen = stored_fits(context, [fit.key for fit in calibration], "estimates, details, person_ids")
    tasks = {}
    for fit, scan_ids in calibration.items():
        scans, covariates = fit.cell.scans.loc[scan_ids], fit.cell.covariates(context.study, scan_ids)
        key = digest("enrol", fit.key, *scans["key"], *scans["covariates_key"])
        tasks[fit] = _Task(key, frozen[fit.key], scans["key"], covariates, fit.cell.names)
    missing = context.lake.missing("fits", [task.key for task in tasks.values()])
    groups = [Group(task, list(task.vector_keys)) for task in tasks.values() if task.key in missing]
    context.aggregate("fits", groups, _enrol_in_fit, label="Enrolling")
    stored = stored_fits(context, [task.key for task in tasks.values()], "details")
    details = {key: Details.model_validate_json(row["details"]) for key, row in stored.items()}
    return [
        replace(fit, key=task.key, learned_from=calibration[fit], details=details[task.key])
        for fit, task in tasks.items()
    ]


def _enrol_in_fit(task: _Task, rows: pd.DataFrame) -> Iterator[Row]:
    before = Fitted.from_json(task.frozen["estimates"])
    after = before.enrol(
        with_features_of(before, unpack(rows, task.vector_keys, task.names)), task.covariates
    )
    added = [
        Enrolment(variable=new.variable, level=level, n_scans=size, key=task.key)
        for old, new in zip(before.batches, after.batches, strict=True)
        for level, size in zip(new.levels, new.sizes, strict=True)
        if level not in old.levels
    ]
    details = Details.model_validate_json(task.frozen["details"])
    known = {"batches": after.batches, "spellings": spellings_of(after)}
    details = details.model_copy(update=known | {"enrolments": (*details.enrolments, *added)})
    yield {
        "key": task.key,
        "estimates": after.to_json(),
        "details": details.model_dump_json(),
        "person_ids": sorted({*task.frozen["person_ids"], *task.covariates["person_id"]}),
    }
