"""Finds who can take part in an experiment, and arranges what is known about them."""

import numpy as np
import pandas as pd

from radlake.errors import Refusal, StudyError, suggestion
from radlake.harmonize.batches import SMALLEST_BATCH, prepare_batches
from radlake.harmonize.options import Harmonization
from radlake.keys import NONE
from radlake.models.cells import STATUS, Subjects
from radlake.models.kinds import CentreIdentification, Classification, Survival
from radlake.models.options import BaseExperiment, CentreExperiment, OutcomeExperiment
from radlake.readers.outcomes import class_outcome, survival_outcome
from radlake.readers.source_options import matches
from radlake.readers.values import as_text, category
from radlake.study.held_out import in_test_set

MAX_SCANS = 50_000
MAX_PREDICTIONS = 20_000_000
"""The most scans times repeats of one cell."""


def uses_batches(experiment: BaseExperiment, settings: Harmonization) -> bool:
    """Tell whether any cell of the experiment needs the batch variables."""
    drops = (
        isinstance(experiment, OutcomeExperiment | CentreIdentification)
        and experiment.predictors.drop_affected
    )
    return drops or list(experiment.harmonizations or settings.labels()) != [NONE]


def eligible(experiment: BaseExperiment, settings: Harmonization, cohort: pd.DataFrame) -> pd.DataFrame:
    """Return the scans of the subgroup, with their `cohort`, `label` and `time`, and whether in `test`.

    `reason` is set for a scan that must be left out. A test scan without a `label` has none for that, since
    it still helps to enrol its batch.

    Raises:
        StudyError: The experiment names a column that the cohort lacks.
        Refusal: The outcome cannot be read.
    """
    require_columns(experiment, settings, cohort)
    for name, patterns in experiment.subgroup.items():
        text = as_text(cohort[name])
        wanted = [value for value in text.unique() if matches(value, tuple(map(category, patterns)))]
        if not wanted:
            raise Refusal(
                f"no scan has {name} {', '.join(patterns)}; {suggestion(patterns[0], text.unique())}"
            )
        cohort = cohort.loc[text.index[text.isin(wanted)]]
    table = cohort[["person_id", "visit", "centre"]].assign(time=np.nan, reason=None)
    table["cohort"] = as_text(cohort[experiment.cohorts]) if experiment.cohorts else "all"
    if isinstance(experiment, Survival):
        outcome = survival_outcome(cohort, time=experiment.time, event=experiment.event)
        table["time"], table["label"] = (
            outcome["time"],
            outcome["event"].map(dict(zip((False, True), STATUS, strict=True))),
        )
    else:
        table["label"] = class_outcome(cohort, target=experiment.outcome_columns()[0])
    table["test"] = in_test_set(experiment, cohort)
    labels = table["label"].astype(object).mask(table["test"].fillna(False), "")
    unknown = {" or ".join(experiment.outcome_columns()): labels, experiment.cohorts: table["cohort"]}
    unknown |= {" or ".join(experiment.test_set()): table["test"]}
    if uses_batches(experiment, settings) and settings.on_missing_batch == "exclude":
        unknown |= {name: cohort[name] for name in settings.batch}
    for what, column in unknown.items():
        table.loc[column.isna() & table["reason"].isna(), "reason"] = f"it has no usable {what}"
    # Under two names, one patient could be on both sides of a fold.
    images = table.assign(image=cohort["image_digest"])[table["reason"].isna()].dropna(subset="image")
    copies = images["person_id"] != images.groupby("image")["person_id"].transform("min")
    table.loc[images.index[copies], "reason"] = "its image is identical to another subject's, which is used"
    return table


def covariates_of(
    experiment: BaseExperiment, settings: Harmonization, cohort: pd.DataFrame, scans: dict[str, pd.Index]
) -> tuple[pd.DataFrame, tuple[str, ...]]:
    """Return the variables that cells need, and the names of the batch columns among them.

    Args:
        scans: Each block's scans, by its prefix. The first block's give the index and the shared variables.
    """
    first = cohort.loc[next(iter(scans.values()))]
    clinical = experiment.clinical if isinstance(experiment, OutcomeExperiment) else ()
    if not uses_batches(experiment, settings):
        return first[list(dict.fromkeys(clinical))], ()
    covariates = first[list(dict.fromkeys([*clinical, *settings.protect]))].copy()
    for prefix, index in scans.items():
        batches = cohort.loc[index, list(settings.batch)]
        # Harmonization's own refusal would name subjects, in a row that `forget` could not find.
        if settings.on_missing_batch == "refuse" and (missing := batches.isna().any(axis="columns").sum()):
            raise Refusal(
                f"{missing} scans lack a batch variable; supply it, or set harmonization.on_missing_batch to "
                "`exclude` or `pool`"
            )
        for name, column in prepare_batches(settings, batches).items():
            covariates[f"{prefix}{name}"] = column.to_numpy()
    return covariates, tuple(prefix + name for prefix in scans for name in settings.batch)


def too_rare(experiment: BaseExperiment, table: pd.DataFrame) -> pd.Series:
    """Mark the scans of centres too small for their features to be told from, or compared with, others."""
    sizes = table.groupby(["cohort", "label"])["person_id"].transform("nunique")
    return (sizes < SMALLEST_BATCH) & isinstance(experiment, CentreExperiment)


def subjects_of(
    experiment: BaseExperiment, table: pd.DataFrame, covariates: pd.DataFrame, batches: tuple[str, ...]
) -> Subjects:
    """Arrange the eligible scans of one comparison.

    Raises:
        Refusal: There are too few or too many of them, or their outcome does not vary.
    """
    require_people(experiment, n_people := table["person_id"].nunique())
    repeats = experiment.repeats_for(n_people)
    if len(table) > MAX_SCANS or len(table) * repeats > MAX_PREDICTIONS:
        raise Refusal(
            f"{len(table):,} scans and {repeats:,} repeats exceed the limits of "
            f"{MAX_SCANS:,} scans and {MAX_PREDICTIONS:,} predictions; take a subgroup, or fewer repeats"
        )
    return arranged(experiment, table, covariates, batches, _labels(experiment, table["label"]))


def arranged(
    experiment: BaseExperiment,
    table: pd.DataFrame,
    covariates: pd.DataFrame,
    batches: tuple[str, ...],
    labels: tuple[str, ...],
) -> Subjects:
    """Arrange scans whose classes are already named. Any other label becomes `UNKNOWN`."""
    classes = pd.Index(labels).get_indexer(pd.Index(table["label"])).astype(np.int64)
    time = (
        table["time"].to_numpy(np.float64, na_value=0.0) if isinstance(experiment, Survival) else np.empty(0)
    )
    return Subjects(
        covariates, batches, tuple(table["person_id"]), table["centre"].to_numpy(str), classes, labels, time
    )


def require_people(experiment: BaseExperiment, count: int) -> None:
    """Refuse fewer people than fill the folds with a pair each."""
    if count < 2 * experiment.folds:
        raise Refusal(
            f"{count} people are too few for {experiment.folds} folds; see the exclusions table for who was "
            "left out, or set fewer folds"
        )


def _labels(experiment: BaseExperiment, column: pd.Series) -> tuple[str, ...]:
    labels = sorted(column.unique())
    if isinstance(experiment, Survival):
        if STATUS[1] not in labels:
            raise Refusal(f"nobody has the event; check '{experiment.event.column}' and its map")
        return STATUS
    if len(labels) < 2:
        raise Refusal(
            f"every scan has the {experiment.outcome_columns()[0]} '{labels[0]}'; choose another target"
        )
    if isinstance(experiment, Classification) and experiment.positive is not None:
        if experiment.positive not in labels:
            raise Refusal(
                f"no scan is in the class '{experiment.positive}'; {suggestion(experiment.positive, labels)}"
            )
        labels.sort(key=lambda label: label == experiment.positive)
    return tuple(labels)


def require_columns(experiment: BaseExperiment, settings: Harmonization, cohort: pd.DataFrame) -> None:
    """Stop at a column that the experiment needs and the cohort lacks."""
    names = [*experiment.columns()]
    names += settings.variables() if uses_batches(experiment, settings) else ()
    for name in names:
        if name not in cohort.columns:
            raise StudyError(
                f"experiment '{experiment.name}': there is no column '{name}'; "
                f"{suggestion(name, cohort.columns)} (A sheet's column must be listed under its `columns`.)"
            )
