"""Decides which fit each cell uses, and makes the missing ones in a grouped aggregation."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, ClassVar

import pandas as pd
import pyarrow as pa
from pydantic import TypeAdapter

from radlake.cell import Cell
from radlake.errors import Refusal
from radlake.harmonize import diagnostics
from radlake.harmonize.diagnostics import Diagnosis
from radlake.harmonize.fitted import Fitted
from radlake.harmonize.tasks import Details, Harmonizer, Members, smallest_batch
from radlake.keys import NONE, digest
from radlake.lake.fits import FitRow, pinned_fits, stored_fits
from radlake.stages.context import Context
from radlake.stages.harmonize.cohort import RAW_CELL, STAGE, Cohort

_DIAGNOSIS = TypeAdapter(Diagnosis)
_CELLS = f"""
SELECT {RAW_CELL}, count(*) FILTER (teaches) AS n_vectors,
  min(levels) FILTER (teaches) < max(levels) FILTER (teaches) AS has_batches
FROM raw_vectors JOIN (SELECT scan_id, levels, in_reference AND has_batch AS teaches FROM cohort)
  USING (scan_id)
GROUP BY ALL ORDER BY ALL
"""
_CONTENTS = f"""
SELECT {RAW_CELL}, CAST(sum(md5_number_lower(key || covariates_key)) AS VARCHAR) AS content
FROM raw_vectors JOIN (SELECT scan_id, covariates_key FROM cohort WHERE in_reference AND has_batch)
  USING (scan_id)
GROUP BY ALL
"""
_MEMBERS = f"""
WITH members AS (
  SELECT {RAW_CELL}, list_sort(list((scan_id, key))) AS pairs
  FROM raw_vectors SEMI JOIN batch USING ({RAW_CELL})
  SEMI JOIN (FROM cohort WHERE in_reference AND has_batch) USING (scan_id) GROUP BY ALL
)
SELECT batch.*, own.estimates, coalesce(first.person_ids, own.person_ids) AS person_ids,
  coalesce([pair[1] FOR pair IN pairs], []) AS scan_ids, coalesce([pair[2] FOR pair IN pairs],
    []) AS vector_keys
FROM batch LEFT JOIN members USING ({RAW_CELL})
LEFT JOIN held own ON own.key = batch.key LEFT JOIN held first ON first.key = batch.origin
ORDER BY {RAW_CELL}, harmonization
"""


@dataclass(frozen=True, eq=False)
class Fit:
    """The fit that one cell uses.

    Attributes:
        n_vectors: The cell's vectors in today's reference set.
        details: None when the fit was refused, for the `reason` given.
    """

    cell: Cell
    slot: str
    key: str
    frozen: bool
    n_vectors: int
    details: Details | None = None
    reason: str | None = None


@dataclass(frozen=True)
class DiagnosisRow:
    """A row of `diagnoses`."""

    table: ClassVar[str] = "diagnoses"

    key: str
    diagnosis: str | None


@dataclass(frozen=True)
class _Task(Members):
    """A fit to make and diagnose; or, with `estimates`, a stored one that only lacks its diagnosis."""

    harmonization: str
    key: str
    diagnosis_key: str
    estimates: str | None
    person_ids: list[str] | None


def harmonizer(context: Context, cohort: Cohort, scan_ids: Any = None) -> Harmonizer:
    """Gather the settings and covariates that workers need to harmonize some scans, or all of them."""
    covariates = cohort.covariates if scan_ids is None else cohort.covariates.loc[scan_ids]
    return Harmonizer(context.study.harmonization, context.study.seed, covariates, cohort.names)


def settle_fits(context: Context, cohort: Cohort) -> list[Fit]:
    """Return every cell's fit: the frozen one where there is one, else that of today's reference set."""
    fits = described(context, list(_wanted(context, cohort)) if len(cohort.table) else [])
    unfitted = context.lake.missing("fits", [fit.key for fit in fits])
    undiagnosed = context.lake.missing("diagnoses", [_diagnosis_key(context, fit) for fit in fits])
    due = [
        fit
        for fit in fits
        if fit.key in unfitted or (fit.details and _diagnosis_key(context, fit) in undiagnosed)
    ]
    if due:
        earlier = set(context.lake.arrow("SELECT slot FROM current_fits")["slot"].to_pylist())
        if moved := sum(
            fit.key in unfitted and fit.slot in earlier and fit.cell.harmonization != NONE for fit in due
        ):
            context.say(
                f"The reference set has changed, so {moved:,} harmonizations are refitted and their earlier "
                "values move. `radlake freeze` prevents that."
            )
        _compute(context, cohort, due)
        fits = described(context, fits)
    if any(fit.frozen for fit in fits) and (
        loose := sum(bool(fit.details) and not fit.frozen for fit in fits)
    ):
        context.say(
            f"{loose:,} harmonization fits are newer than the freeze; `radlake freeze` pins them too."
        )
    return fits


def diagnoses_of(context: Context, fits: Sequence[Fit]) -> dict[Fit, Diagnosis]:
    """Read the diagnosis of each fit that has one."""
    keys = {fit: _diagnosis_key(context, fit) for fit in fits if fit.details}
    rows = context.lake.select("diagnoses", keys.values(), ["key", "diagnosis"]).to_pylist()
    stored = {row["key"]: row["diagnosis"] for row in rows}
    return {fit: _DIAGNOSIS.validate_json(stored[key]) for fit, key in keys.items() if stored[key]}


def _wanted(context: Context, cohort: Cohort) -> Iterator[Fit]:
    study, pinned = context.study, pinned_fits(context.lake, STAGE)
    settings, recipes = study.harmonization, _recipes(context, cohort)
    unused = ("methods", "held_out_folds")
    methods = [label for label in settings.labels() if label != NONE]
    versions = {
        label: (settings.method(label).version, smallest_batch(settings, label)) for label in [NONE, *methods]
    }

    @cache
    def contents() -> dict[Cell, str]:
        """Hash what each cell would learn from. A frozen lake does without."""
        return {Cell.of(row): row["content"] for row in context.lake.rows(_CONTENTS, cohort=cohort.scans)}

    for row in context.lake.rows(_CELLS, cohort=cohort.scans):
        raw = Cell.of(row)
        identity = {name: row[name] for name in Cell.columns(without=("harmonization",))}
        recipe = recipes.get((raw.sequence, raw.normalization), "")
        # Unharmonized features are diagnosed too, where there are batches or methods to compare.
        for label in [NONE, *methods] if row["has_batches"] or (methods and row["n_vectors"]) else methods:
            slot = digest(STAGE, identity, recipe, label, settings.key_fields(without=unused), study.seed)
            key = pinned.get(slot) or digest(slot, versions[label], contents().get(raw))
            yield Fit(replace(raw, harmonization=label), slot, key, slot in pinned, row["n_vectors"])


def _recipes(context: Context, cohort: Cohort) -> dict[tuple[str, str], str]:
    """Hash the settings behind each sequence's and normalization's features, which no frozen fit outlives."""
    study, recipes = context.study, {}
    modalities = cohort.table["modality"].fillna("").groupby(cohort.table["sequence"]).max()
    for sequence, modality in modalities.items() if study.image_sources else ():
        shared = digest(study.preprocessing, study.extraction.for_scan(str(sequence), modality).load_params())
        for entry in study.normalizations:
            recipes[str(sequence), entry.label] = digest(
                shared, entry.key_fields(without=("method", "bin_widths"))
            )
    return recipes


def described(context: Context, fits: list[Fit]) -> list[Fit]:
    """Return the fits with their `details` filled in from the table `fits`."""
    stored = stored_fits(context.lake, [fit.key for fit in fits], "details", "reason")
    rows = [stored.get(fit.key, FitRow(fit.key)) for fit in fits]
    return [
        replace(
            fit, details=Details.model_validate_json(row.details) if row.details else None, reason=row.reason
        )
        for fit, row in zip(fits, rows, strict=True)
    ]


def _origin(fit: Fit) -> str:
    return fit.details.origin if fit.details else fit.key


def _diagnosis_key(context: Context, fit: Fit) -> str:
    return digest("diagnosis", diagnostics.VERSION, context.study.harmonization.held_out_folds, _origin(fit))


def _compute(context: Context, cohort: Cohort, fits: Sequence[Fit]) -> None:
    def inputs(batch: pa.Table) -> pa.Table:
        keys = [*batch["key"].to_pylist(), *batch["origin"].to_pylist()]
        held = context.lake.select("fits", keys, ["key", "estimates", "person_ids"])
        return context.lake.arrow(_MEMBERS, batch=batch, cohort=cohort.scans, held=held)

    plan = [
        fit.cell.as_dict()
        | {
            "key": fit.key,
            "origin": _origin(fit),
            "diagnosis_key": _diagnosis_key(context, fit),
            "n_vectors": fit.n_vectors,
        }
        for fit in fits
    ]
    context.map(
        pa.Table.from_pylist(plan),
        _Task,
        partial(_fit, harmonizer(context, cohort)),
        into=["diagnoses", "fits"],
        label="Fitting harmonization",
        inputs=inputs,
        crashed=_refused,
    )


def _fit(shared: Harmonizer, task: _Task, rows: pd.DataFrame) -> Iterator[FitRow | DiagnosisRow]:
    people = shared.covariates.loc[task.scan_ids, "person_id"]
    try:
        if task.estimates is None:
            fitted, features = shared.fit(task.harmonization, task, rows)
        else:
            fitted = Fitted.from_json(task.estimates)
            features = shared.features(task, rows, fitted) if task.scan_ids else pd.DataFrame()
            features = shared.known(fitted, features[people.isin(task.person_ids or ())])
        diagnosis = shared.diagnose(fitted, features)
    except Refusal as refusal:
        yield from _refused(task, str(refusal), sorted(set(people)))
        return
    yield DiagnosisRow(task.diagnosis_key, _DIAGNOSIS.dump_json(diagnosis).decode())
    if task.estimates is None:
        details = Details.of(fitted, task.key, len(features)).model_dump_json()
        yield FitRow(task.key, fitted.to_json(), details, sorted(set(people[features.index])))


def _refused(task: _Task, reason: str, people: list[str] | None = None) -> Iterator[FitRow | DiagnosisRow]:
    yield (
        DiagnosisRow(task.diagnosis_key, None)
        if task.estimates
        else FitRow(task.key, None, None, people, None, reason)
    )
