"""Publishes what the fits found as flat tables, and tells the user what needs a look."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import ClassVar

import pandas as pd

from radlake.cell import Cell
from radlake.errors import Refusal, listing
from radlake.harmonize.associations import Association, associate, logrank
from radlake.harmonize.batches import labels_of
from radlake.harmonize.diagnostics import Diagnosis
from radlake.harmonize.effects import SIGNIFICANCE
from radlake.harmonize.findings import Finding, SetAsideRow, findings
from radlake.harmonize.options import GMM_GROUP
from radlake.keys import NONE
from radlake.models.options import OutcomeExperiment
from radlake.readers.kinds import infer_kind
from radlake.readers.outcomes import survival_outcome
from radlake.readers.table_options import ancestry
from radlake.readers.values import as_text
from radlake.stages.cohort import people_held_out
from radlake.stages.context import Context
from radlake.stages.harmonize.cohort import Cohort
from radlake.stages.harmonize.fitting import Fit, diagnoses_of
from radlake.study.cohort import survival_outcomes
from radlake.study.study import Study

_MOST_WARNINGS = 3
_MOST_CATEGORIES = 50
"""A clinical column with more is an identifier or free text."""


@dataclass(frozen=True, kw_only=True)
class AssociationRow(Association):
    """A row of `associations`. The cell is given whole only for a mixture's groups."""

    table: ClassVar[str] = "associations"

    variable: str
    other: str
    other_role: str
    sequence: str | None = None
    phase: str | None = None
    region: str | None = None
    normalization: str | None = None
    discretization: str | None = None
    harmonization: str | None = None


def publish(context: Context, cohort: Cohort, fits: Sequence[Fit]) -> None:
    """Replace the diagnostic tables. Call this once the current vectors are published."""
    diagnoses, unknown = diagnoses_of(context, fits), Diagnosis((), None, None, ())
    found = [
        row
        for fit in fits
        if fit.details
        for row in findings(fit.cell, fit.key, fit.details, diagnoses.get(fit, unknown))
    ]
    for kind in Finding.__subclasses__():
        context.publish(kind.table, [row for row in found if isinstance(row, kind)])
    tested = list(_associations(context, cohort, fits)) if fits else []
    context.publish(AssociationRow.table, tested)
    notes = []
    if warnings := list(dict.fromkeys(note for fit in fits if fit.details for note in fit.details.warnings)):
        notes += warnings[:_MOST_WARNINGS]
        notes += ["harmonization_fits lists more warnings"] if len(warnings) > _MOST_WARNINGS else []
    if aside := sorted({row.feature for row in found if isinstance(row, SetAsideRow)}):
        notes.append(
            f"{listing(aside, most=3)} could not be harmonized in every cell; see set_aside_features"
        )
    if any(fit.cell.harmonization != NONE for fit in fits):
        notes += _suspicious(context.study, tested)
    for note in dict.fromkeys(notes):
        context.say(f"Harmonization: {note}.")


def _associations(context: Context, cohort: Cohort, fits: Sequence[Fit]) -> Iterator[AssociationRow]:
    """These tests guide the choice of method, so they leave out any test set."""
    kept = ~cohort.table["person_id"].isin(people_held_out(context.study, context.lake))
    yield from _of_batches(context.study, cohort.table[kept & cohort.about["has_batch"]], fits)
    yield from _of_mixtures(context, cohort.table[kept], fits)


def _outcomes(study: Study) -> list[str]:
    experiments = [each for each in study.experiments if isinstance(each, OutcomeExperiment)]
    return [name for experiment in experiments for name in experiment.outcome_columns()]


def _clinical(study: Study) -> list[str]:
    """List the columns to test the batches against: protected, outcome, imported and derived ones."""
    names = [*study.harmonization.protect, *_outcomes(study), *study.imported_columns(), *study.variables]
    own = {origin for name in study.harmonization.batch for origin in ancestry(name, study.variables)}
    return [name for name in dict.fromkeys(names) if name not in own]


def _people(study: Study, cohort: pd.DataFrame) -> pd.DataFrame:
    """Return one row per person, with the batch variables as categories."""
    people = cohort.sort_index().drop_duplicates("person_id")
    batches = {name: labels_of(people[name]) for name in study.harmonization.batch}
    return people.assign(
        **{name: pd.Series(labels, people.index).where(labels != "") for name, labels in batches.items()}
    )


def _is_testable(column: pd.Series) -> bool:
    if column.dtype.kind in "iuf":
        return True
    return column.nunique() <= _MOST_CATEGORIES and infer_kind(as_text(column)) != "date"


def _tests(
    study: Study, people: pd.DataFrame, variable: str, batches: Sequence[str]
) -> Iterator[AssociationRow]:
    for other in [*batches, *(name for name in _clinical(study) if name in people)]:
        if other not in batches and not _is_testable(people[other]):
            continue
        if association := associate(people[variable], people[other]):
            role = "batch" if other in batches else "outcome" if other in _outcomes(study) else "clinical"
            yield AssociationRow(**vars(association), variable=variable, other=other, other_role=role)
    yield from _survival_tests(study, people.dropna(subset=variable), variable)


def _survival_tests(study: Study, people: pd.DataFrame, variable: str) -> Iterator[AssociationRow]:
    outcomes = {
        f"{event.column} by {' or '.join(time.end or time.columns)}": (time, event)
        for _, time, event in survival_outcomes(study)
    }
    for other, (time, event) in outcomes.items():
        with suppress(Refusal):  # The experiment itself reports an outcome that cannot be read.
            known = survival_outcome(people, time=time, event=event)
            if association := logrank(people.loc[known.index, variable], known["time"], known["event"]):
                yield AssociationRow(
                    **vars(association), variable=variable, other=other, other_role="outcome"
                )


def _of_batches(study: Study, scans: pd.DataFrame, fits: Sequence[Fit]) -> Iterator[AssociationRow]:
    batch = study.harmonization.batch
    for sequence in dict.fromkeys(fit.cell.sequence for fit in fits):
        people = _people(study, scans[scans["sequence"] == sequence])
        for place, variable in enumerate(batch):
            for row in _tests(study, people, variable, batch[place + 1 :]):
                yield replace(row, sequence=sequence)


def _of_mixtures(context: Context, scans: pd.DataFrame, fits: Sequence[Fit]) -> Iterator[AssociationRow]:
    if not any(fit.details and fit.details.gmm_feature for fit in fits):
        return
    study, columns = context.study, ", ".join(Cell.columns())
    query = (
        f"SELECT {columns}, list(scan_id) AS scan_ids, list(gmm_group) AS groups FROM gmm_groups GROUP BY ALL"
    )
    for cell in context.lake.arrow(query).to_batches(1):
        (found,) = cell.to_pylist()
        groups = pd.Series(found["groups"], found["scan_ids"], name=GMM_GROUP)
        people = _people(study, scans.join(groups, how="inner"))
        for row in _tests(study, people, GMM_GROUP, study.harmonization.batch):
            yield replace(row, **Cell.of(found).as_dict())


def _suspicious(study: Study, associations: Sequence[AssociationRow]) -> Iterator[str]:
    for row in associations:
        variable, other = row.variable, row.other
        if variable not in study.harmonization.batch:
            continue
        if row.other_role == "batch" and row.redundant:
            yield f"{variable} and {other} are redundant: one determines the other, so keep the finer"
        elif row.other_role == "outcome" and row.p_value < SIGNIFICANCE:
            yield f"{variable} is associated with the outcome {other}, so harmonizing may remove signal"
