"""Turns a validation into rows: scores, folds, predictions and importances."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import cast

import numpy as np
import pandas as pd

from radlake.models.arrays import Floats
from radlake.models.cells import CellData
from radlake.models.metrics import DISCRIMINATION, Metric, metrics_of
from radlake.models.options import OutcomeExperiment
from radlake.models.resampling import bootstrap_interval, jackknife, null_range
from radlake.models.rows import FeatureRow, FoldRow, PredictionRow, ScoreRow
from radlake.models.validation import Held, Validation

LEADING_IMPORTANCES = 50
FEW_PREDICTORS = 5


def instability(cell: CellData, held: Held) -> float:
    """Return how much a cross-validated score's variance exceeds that of fixed models, as a share of it.

    Between repeats, one person is scored by models that differ in a k-th of their training people. The
    variance of those predictions, times k, is the delete-d jackknife's estimate of the variance between
    models from independent cohorts (Shao and Wu 1989). With that as b, and the variance between people as t,
    the share is b / (b + t) for a few predictors, and tends to b / t for many: a form fitted to simulations.
    Predictions count by their rank within the centre. One repeat gives no estimate, so the share is then
    its bound, 1.
    """
    if cell.repeats == 1:
        return 1.0
    centres = cell.subjects.centre_codes[held.rows]
    ranks = pd.Series(_scores(cell, held)).groupby(centres).rank(pct=True).to_numpy()
    by_row = ranks[np.argsort(held.rows, kind="stable")].reshape(-1, cell.repeats)
    between_models = cell.setup.experiment.folds * by_row.var(axis=1, ddof=1).mean()
    steps = cast(OutcomeExperiment, cell.setup.experiment).predictors
    damping = (FEW_PREDICTORS / max(steps.pca or cell.features.shape[1], FEW_PREDICTORS)) ** 2
    return (
        min(1.0, float(between_models / (by_row.var() + damping * between_models))) if between_models else 0.0
    )


def fold_scores(cell: CellData, validation: Validation, model: str) -> Floats:
    """Return the model's first metric in each fold; NaN where it has one class or no comparable pair."""
    subjects, metric = cell.subjects, next(iter(metrics_of(cell, model).values()))
    return np.array([metric(subjects, fold.held[model])(subjects.weights)[0] for fold in validation.folds])


def fold_rows(cell: CellData, validation: Validation, model: str, by_fold: Floats) -> Iterator[FoldRow]:
    """Yield each fold's score, size and signature."""
    metric = next(iter(metrics_of(cell, model)))
    for fold, value in zip(validation.folds, by_fold, strict=True):
        yield FoldRow(
            model=model,
            repetition=fold.repetition + 1,
            fold=fold.fold + 1,
            metric=metric,
            value=value,
            n_subjects=cell.subjects.count(fold.held[model].rows),
            n_predictors=fold.n_predictors,
            signature=fold.signature,
            note=fold.notes[model],
        )


def score_row(
    cell: CellData, held: Held, model: str, name: str, metric: Metric, *, instability: float = 0.0
) -> ScoreRow:
    """Return one metric with its interval, and with its resamples if it is the one that ranks."""
    statistic, count = metric(cell.subjects, held), cell.subjects.count(held.rows)
    if not name.startswith(DISCRIMINATION):
        value, (low, high) = statistic(cell.subjects.weights)[0], bootstrap_interval(cell, statistic)
        return ScoreRow(model=model, metric=name, value=value, ci_low=low, ci_high=high, n_subjects=count)
    score = jackknife(cell, statistic, n_scored=count, instability=instability)
    low, high = score.interval()
    row = ScoreRow(model=model, metric=name, value=score.value, ci_low=low, ci_high=high, n_subjects=count)
    ranks = (model, name) == (cell.setup.experiment.model_names()[0], cell.setup.metric)
    return replace(row, in_bag=score.in_bag, out_of_bag=score.out_of_bag) if ranks else row


def score_rows(
    cell: CellData,
    validation: Validation,
    model: str,
    by_fold: Floats,
    *,
    instability: float,
    suffix: str = "",
) -> list[ScoreRow]:
    """Return each metric with its interval. The first also says what went wrong in any fold."""
    held = validation.held(model)
    first, *others = (
        score_row(cell, held, model, name + suffix, metric, instability=instability)
        for name, metric in metrics_of(cell, model, pooled=not suffix).items()
    )
    troubles = Counter(note for fold in validation.folds if (note := fold.notes[model]))
    n_failed = troubles.total()
    troubles["score undefined"] = int(np.isnan(by_fold).sum())
    notes = [f"{trouble} in {count} of {len(by_fold)} folds" for trouble, count in troubles.items() if count]
    if validation.uncovered:
        notes.append(f"{validation.uncovered} predictions had a protected value that training lacked")
    first = replace(
        first,
        n_folds=len(by_fold),
        n_failed_folds=n_failed,
        note="; ".join(notes + validation.warnings) or None,
        samples=None if first.in_bag is None else by_fold,
    )
    return [first, *others]


def null_rows(score: ScoreRow, null: Floats, *, as_extreme: int, note: str | None = None) -> list[ScoreRow]:
    """Describe a metric's values under shuffled labels, of which `as_extreme` show as much centre signal."""
    low, high = null_range(null)
    p_value = (1 + as_extreme) / (1 + len(null))
    test = ScoreRow(model=score.model, metric="p_value", value=p_value, n_subjects=score.n_subjects)
    name = f"{score.metric}_null"
    return [replace(test, metric=name, value=null.mean(), ci_low=low, ci_high=high, note=note), test]


def prediction_rows(cell: CellData, validation: Validation, model: str) -> list[PredictionRow]:
    """Return each training row's out-of-fold predictions, in the order of the rows."""
    subjects, held = cell.subjects, validation.held(model)
    by_row = np.argsort(held.rows, kind="stable").reshape(-1, cell.repeats)
    folds = np.array([fold.fold + 1 for fold in validation.folds])[held.groups]
    scores = _scores(cell, held)
    return [
        PredictionRow(
            model=model,
            person_id=subjects.person_ids[row],
            scan_id=subjects.covariates.index[row],
            centre=str(subjects.centres[row]),
            positive=subjects.labels[-1] if len(subjects.labels) == 2 else None,
            observed=subjects.labels[subjects.classes[row]],
            predicted=subjects.labels[np.bincount(held.chosen[own]).argmax()],
            score=scores[own].mean(),
            scores=scores[own],
            folds=folds[own].tolist(),
        )
        for row, own in zip(held.rows[by_row[:, 0]], by_row, strict=True)
    ]


def importance_rows(validation: Validation) -> Iterator[FeatureRow]:
    """Yield a forest's leading predictors."""
    for name, total in Counter(validation.importances).most_common(LEADING_IMPORTANCES):
        yield FeatureRow(feature=name, importance=total / len(validation.folds))


def _scores(cell: CellData, held: Held) -> Floats:
    if len(cell.subjects.labels) == 2:
        return held.values[:, -1]
    return held.values[np.arange(len(held.rows)), cell.subjects.classes[held.rows]]
