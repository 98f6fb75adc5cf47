"""Scores a finished model on a declared test set.

A batch that training did not see, such as a new centre, is first enrolled from the test set's own scans, as
`radlake enrol` would do it. No outcome is read for that, and scans without one take part. Scans of a batch
that is too small to enrol are not scored, except by `shrinkage`, which leaves such a batch unmoved.

Intervals describe this one model, so they come from the test set's people alone. Risk groups are split at the
median risk of the training rows.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import cast

import numpy as np
import pandas as pd

from radlake.errors import Refusal
from radlake.harmonize.associations import logrank
from radlake.harmonize.batches import RELIABLE_BATCH
from radlake.harmonize.enrolment import calibration_scans
from radlake.keys import digest
from radlake.models.arrays import Flags, Floats, Ints
from radlake.models.cells import UNKNOWN, CellData
from radlake.models.curves import Judged, curve_rows
from radlake.models.metrics import metrics_of
from radlake.models.options import TEST
from radlake.models.predictors import TINY
from radlake.models.recipe import Baseline, Recipe, Transform, admitting
from radlake.models.resampling import Z, bootstrap_interval
from radlake.models.rows import HoldoutRow, ResultRow, ScoreRow
from radlake.models.scoring import prediction_rows, score_row
from radlake.models.terms import risk_as_predictor
from radlake.models.validation import Fold, Held, Validation


def holdout_rows(recipe: Recipe, test: CellData) -> Iterator[ResultRow]:
    """Yield the predictions, scores and curves.

    Raises:
        Refusal: The test set lacks a feature that the model reads, or nobody in it can be scored.
    """
    baseline, label = cast(Baseline, recipe.baseline), test.setup.experiment.model_names()[0]
    transform, enrolled = _enrolled(recipe.transform, test)
    labelled, covered = test.subjects.classes != UNKNOWN, _covered(transform, test)
    if not (labelled & covered).any():
        raise Refusal(
            f"nobody with an outcome can be scored: a new batch needs {RELIABLE_BATCH} scans in the test "
            f"set to be enrolled; widen the test set, or harmonize by `shrinkage`"
        )
    cell = _part(test, np.flatnonzero(labelled & covered))
    subjects, rows = cell.subjects, np.arange(len(cell.subjects))
    values = recipe.model.predict(transform.apply(cell.features, subjects.covariates))
    held = Held(
        rows,
        np.zeros(len(rows), np.int64),
        values,
        np.argmax(values / np.maximum(baseline.shares, TINY), axis=1),
    )
    n_people, survival = subjects.count(rows), baseline.survival(values[:, -1], baseline.days)
    yield HoldoutRow(
        model=label,
        model_key=digest(replace(recipe, baseline=None).to_json()),
        n_subjects=n_people,
        n_events=subjects.count(rows[subjects.event]) if len(subjects.labels) == 2 else None,
        n_unscored=test.subjects.count(np.flatnonzero(labelled)) - n_people,
        enrolled=enrolled,
        cut_off=baseline.median_risk,
    )
    for name, metric in metrics_of(cell, label, pooled=True).items():
        yield score_row(cell, held, label, name + TEST, metric)
    predictions = prediction_rows(cell, Validation([Fold(0, 0, 0, None, {}, {label: held})]), label)
    if baseline.median_risk is None:
        yield from predictions
    else:
        high = values[:, -1] > baseline.median_risk
        for row, time, above in zip(predictions, subjects.time, high, strict=True):
            yield replace(row, positive=None, follow_up=time, predicted="high" if above else "low")
        yield from _survival_scores(cell, held, baseline, survival, high)
    if len(subjects.labels) == 2:
        yield from curve_rows(cell, held, baseline, survival)


def _part(cell: CellData, rows: Ints) -> CellData:
    """Keep some rows, each of which gets one prediction."""
    once = cell.setup.experiment.model_copy(update={"repeats": 1})
    setup = replace(cell.setup, experiment=once, train_centre=None)
    return CellData(setup, cell.subjects.take(rows), cell.blocks, cell.features.take(rows))


def _levels(transform: Transform, cell: CellData) -> tuple[pd.DataFrame, dict[str, tuple[str, ...]]]:
    """Return each row's level of each batch variable, and the levels that the transform knows."""
    batches = [(block, batch) for block in transform.blocks for batch in block.harmonization.batches]
    covariates = cell.subjects.covariates
    labels = {b.prefix + batch.variable: batch.labels(b.covariates(covariates)) for b, batch in batches}
    known = {block.prefix + batch.variable: batch.levels for block, batch in batches}
    return pd.DataFrame(labels, pd.RangeIndex(len(covariates))), known


def _enrolled(transform: Transform, cell: CellData) -> tuple[Transform, list[str]]:
    """Add the new batch levels, and name those that were learned from the rows."""
    labels, known = _levels(transform, cell)
    if known and len(rows := calibration_scans(labels, known)):
        transform = transform.enrol(*cell.tables(rows.to_numpy()))
    wider = _levels(transform, cell)[1]
    names = [f"{name} {level}" for name in known for level in wider[name][len(known[name]) :]]
    return replace(transform, blocks=admitting(transform.blocks, cell.subjects.covariates)), names


def _covered(transform: Transform, cell: CellData) -> Flags:
    labels, known = _levels(transform, cell)
    marks = [labels[name].isin(levels) for name, levels in known.items()]
    return np.asarray(np.all([np.ones(len(labels), np.bool_), *marks], axis=0))


def _survival_scores(
    cell: CellData, held: Held, baseline: Baseline, survival: Floats, high: Flags
) -> Iterator[ScoreRow]:
    subjects, label = cell.subjects, cell.setup.experiment.model_names()[0]
    first = np.unique(subjects.people, return_index=True)[1]
    outcome = subjects.time[first], subjects.event[first]

    def row(metric: str, value: float, low: float | None = None, high: float | None = None) -> ScoreRow:
        return ScoreRow(
            model=label, metric=metric + TEST, value=value, ci_low=low, ci_high=high, n_subjects=len(first)
        )

    test = logrank(high[first], *outcome, subjects.centre_codes[first])
    yield row("logrank_p", test.p_value if test else np.nan)
    if alone := risk_as_predictor(held.values[first, -1], *outcome):
        slope, reach = alone[0], Z * np.sqrt(alone[1].covariance()[0, 0])
        yield row("calibration_slope", slope, slope - reach, slope + reach)
    for day in baseline.horizons:
        judged = Judged.of(cell, held, 1 - survival[:, baseline.days.index(day)], day)
        measures = {"brier": judged.brier, "calibration_offset": judged.calibration_offset}
        for name, measure in measures.items() if judged.is_informative else ():
            own = measure()
            yield row(f"{name}_at_{day:g}", own(subjects.weights)[0], *bootstrap_interval(cell, own))
