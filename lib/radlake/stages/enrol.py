"""Adds a new centre or scanner to the frozen harmonization fits, from its own unlabelled scans."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

import pandas as pd
import pyarrow as pa

from radlake.cell import Cell
from radlake.errors import RadlakeError, StudyError, listing, suggestion
from radlake.harmonize.batches import RELIABLE_BATCH, labels_of
from radlake.harmonize.enrolment import calibration_scans
from radlake.harmonize.fitted import Fitted
from radlake.harmonize.tasks import Details, Harmonizer, Members
from radlake.keys import NONE, digest
from radlake.lake.fits import FitRow
from radlake.stages import harmonize
from radlake.stages.context import Context
from radlake.stages.harmonize.cohort import RAW_CELL, STAGE, Cohort
from radlake.stages.harmonize.fitting import Fit, described, harmonizer, settle_fits
from radlake.stages.harmonize.scoring import harmonize_scans

_VECTORS = f"""
SELECT {RAW_CELL}, list(scan_id ORDER BY scan_id) AS scan_ids, list(key ORDER BY scan_id) AS keys
FROM raw_vectors SEMI JOIN candidates USING (scan_id) GROUP BY ALL
"""
_INPUTS = "SELECT batch.*, held.* EXCLUDE (key) FROM batch JOIN held ON held.key = batch.frozen_key"


@dataclass(frozen=True)
class _Task(Members):
    """The key of the fit to make, and the frozen fit's row."""

    key: str
    estimates: str
    details: str
    person_ids: list[str] | None


def run(context: Context, *, variable: str, level: str) -> None:
    """Enrol one level of a batch variable from its scans in the lake, then harmonize them.

    Other new levels that those scans bring, such as a new centre's scanner, are enrolled with it.
    """
    batch = context.study.harmonization.batch
    if variable not in batch:
        raise StudyError(f"'{variable}' is not a batch variable; {suggestion(variable, batch)}")
    if not context.frozen(STAGE):
        raise RadlakeError(
            "There are no frozen harmonization fits to enrol against; use `radlake freeze` first."
        )
    cohort = Cohort(context)
    fits = settle_fits(context, cohort)
    delivered = set(labels_of(cohort.table[variable])) - {""} if fits else set()
    if level not in delivered:
        raise StudyError(
            f"No extracted scan has {variable} '{level}'; use `radlake run` after a delivery, or "
            + suggestion(level, sorted(delivered))
        )
    calibration = dict(_calibration(context, cohort, fits, variable, level))
    if not calibration:
        context.say(f"The frozen fits need no enrolment of {variable} '{level}'.")
        return
    ready = {fit: keys for fit, keys in calibration.items() if len(keys) >= RELIABLE_BATCH}
    cells = dict.fromkeys(replace(fit.cell, harmonization=NONE) for fit in calibration if fit not in ready)
    shortage = (
        f"{variable} '{level}' cannot be enrolled in {listing(cells, most=5)}: it takes at least "
        f"{RELIABLE_BATCH} scans of each new batch level there. Deliver more."
    )
    if not ready:
        raise RadlakeError(shortage)
    # Until the stage has run with the new fits, it must not count as up to date.
    ran_with = context.record.stages.get(STAGE)
    context.record.outdate(context.study, STAGE)
    _enrol(context, cohort, fits, ready)
    harmonize.run(context)
    context.record.stages |= {STAGE: ran_with} if ran_with else {}
    context.say(f"Enrolled {variable} '{level}' in {len(ready):,} fits. Earlier values are unchanged.")
    if cells:
        context.say(shortage)


def _calibration(
    context: Context, cohort: Cohort, fits: list[Fit], variable: str, level: str
) -> Iterator[tuple[Fit, pd.Series]]:
    """Give each frozen fit that lacks the level the keys of the vectors to learn it from, by `scan_id`."""
    table = cohort.covariates[cohort.about["has_batch"] & (labels_of(cohort.table[variable]) == level)]
    rows = context.lake.rows(_VECTORS, candidates=pa.table({"scan_id": pa.array(table.index, pa.string())}))
    vectors = {Cell.of(row): pd.Series(row["keys"], row["scan_ids"]) for row in rows}
    for fit in fits:
        batches = (
            {batch.variable: batch for batch in fit.details.batches} if fit.frozen and fit.details else {}
        )
        keys = vectors.get(replace(fit.cell, harmonization=NONE))
        if (
            keys is None
            or variable not in batches
            or level in (*batches[variable].levels, *batches[variable].pooled)
        ):
            continue
        labels = pd.DataFrame(
            {name: each.labels(table.loc[keys.index]) for name, each in batches.items()}, keys.index
        )
        yield fit, keys[calibration_scans(labels, {name: each.levels for name, each in batches.items()})]


def _enrol(context: Context, cohort: Cohort, fits: list[Fit], calibration: Mapping[Fit, pd.Series]) -> None:
    """Store each fit with the new level, harmonize that level's scans, and pin the new fits."""
    lake, covariates = context.lake, cohort.about["covariates_key"]
    keys = {fit: digest("enrol", fit.key, *own, *covariates[own.index]) for fit, own in calibration.items()}
    tasks = [
        {"key": keys[fit], "frozen_key": fit.key, "scan_ids": own.index.tolist(), "vector_keys": own.tolist()}
        for fit, own in calibration.items()
    ]
    plan = pa.Table.from_pylist(tasks)

    def inputs(batch: pa.Table) -> pa.Table:
        held = lake.select("fits", batch["frozen_key"], ["key", "estimates", "details", "person_ids"])
        return lake.arrow(_INPUTS, batch=batch, held=held)

    due = lake.arrow("FROM plan ANTI JOIN (SELECT key FROM fits) USING (key)", plan=plan)
    context.map(
        due,
        _Task,
        partial(_enrol_in_fit, harmonizer(context, cohort)),
        into=["fits"],
        label="Enrolling",
        inputs=inputs,
    )
    enrolled = described(context, [replace(fit, key=keys.get(fit, fit.key)) for fit in fits])
    learned = lake.arrow("SELECT key AS fit_key, unnest(scan_ids) AS scan_id FROM plan", plan=plan)
    harmonize_scans(context, cohort, enrolled, learned)
    context.publish_fits("frozen_fits", context.frozen(STAGE) | {fit.slot: keys[fit] for fit in keys}, STAGE)


def _enrol_in_fit(shared: Harmonizer, task: _Task, rows: pd.DataFrame) -> Iterator[FitRow]:
    before, covariates = Fitted.from_json(task.estimates), shared.covariates.loc[task.scan_ids]
    after = before.enrol(shared.features(task, rows, before), covariates)
    details = Details.model_validate_json(task.details).enrolled(after, task.key)
    people = sorted({*(task.person_ids or ()), *covariates["person_id"]})
    yield FitRow(task.key, after.to_json(), details.model_dump_json(), people)
