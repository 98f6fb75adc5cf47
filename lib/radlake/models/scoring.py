"""Turns a validation into rows: scores, folds, held-out centres, predictions and importances."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from radlake.models.arrays import Floats
from radlake.models.cells import Cell
from radlake.models.metrics import metrics_of
from radlake.models.resampling import Row, bootstrap
from radlake.models.validation import Held, Validation

LEADING_IMPORTANCES = 50
DISCRIMINATION = ("c_index", "auc", "balanced_accuracy")


def fold_scores(cell: Cell, validation: Validation, model: str) -> Floats:
    """Return the model's first metric in each fold; NaN where it has one class or no comparable pair."""
    subjects, metric = cell.subjects, next(iter(metrics_of(cell, model).values()))
    return np.array([metric(subjects, fold.held[model])(subjects.weights)[0] for fold in validation.folds])


def fold_rows(cell: Cell, validation: Validation, model: str, by_fold: Floats) -> Iterator[Row]:
    """Yield each fold's score, size and signature."""
    name = next(iter(metrics_of(cell, model)))
    for fold, value in zip(validation.folds, by_fold, strict=True):
        yield {
            "part": "fold",
            "model": model,
            "name": name,
            "value": value,
            "repetition": fold.repetition + 1,
            "fold": fold.fold + 1,
            "n_subjects": cell.subjects.count(fold.held[model].rows),
            "n_features": fold.n_predictors,
            "features": fold.signature,
            "note": fold.notes[model],
        }


def score_rows(
    cell: Cell, validation: Validation, model: str, by_fold: Floats, *, suffix: str = ""
) -> list[Row]:
    """Return each metric with its interval. The first also says what went wrong in any fold."""
    setup, held = cell.setup, validation.held(model)
    rows = []
    for name, metric in metrics_of(cell, model, pooled=not suffix).items():
        primary = name + suffix == setup.metric and model == setup.experiment.model_names()[0]
        mutual = name.startswith(DISCRIMINATION) and not (suffix and setup.train_centre)
        row = bootstrap(cell, metric(cell.subjects, held), keep=primary, mutual=mutual)
        row |= {
            "part": "score",
            "model": model,
            "name": name + suffix,
            "n_subjects": cell.subjects.count(held.rows),
        }
        rows.append(row | {"samples": by_fold} if primary else row)
    troubles = Counter(note for fold in validation.folds if (note := fold.notes[model]))
    troubles["score undefined"] = int(np.isnan(by_fold).sum())
    notes = [f"{trouble} in {count} of {len(by_fold)} folds" for trouble, count in troubles.items() if count]
    if validation.uncovered:
        notes.append(f"{validation.uncovered} predictions had a protected value that training lacked")
    rows[0]["note"] = "; ".join(notes + validation.warnings) or None
    return rows


def centre_rows(cell: Cell, validation: Validation, model: str) -> Iterator[Row]:
    """Yield the scores of each held-out centre, and say where scans could not be enrolled."""
    subjects = cell.subjects
    held = validation.held(model) if validation.folds else None
    for centre in sorted(set(subjects.centres.tolist()) - {cell.setup.train_centre}):
        own = held.take(subjects.centres[held.rows] == centre) if held else None
        scored = subjects.count(own.rows) if own else 0
        missed = subjects.count(np.flatnonzero(subjects.centres == centre)) - scored
        note = (
            f"{missed} people were not scored: too few other scans of their batch to enrol it"
            if missed
            else None
        )
        about = {"part": "centre_score", "model": model, "centre": centre, "n_subjects": scored, "note": note}
        for name, metric in metrics_of(cell, model).items():
            yield about | {"name": name} | (bootstrap(cell, metric(subjects, own)) if own and scored else {})


def prediction_rows(cell: Cell, validation: Validation, model: str) -> list[Row]:
    """Return each training row's out-of-fold predictions, in the order of the rows."""
    subjects, held = cell.subjects, validation.held(model)
    repeats = cell.setup.experiment.repeats
    by_row = np.argsort(held.rows, kind="stable").reshape(-1, repeats)
    folds = np.array([fold.fold + 1 for fold in validation.folds], np.int32)[held.groups]
    binary, scores = len(subjects.labels) == 2, _scores(cell, held)
    return [
        {
            "part": "prediction",
            "model": model,
            "scan_id": subjects.covariates.index[row],
            "centre": str(subjects.centres[row]),
            "name": subjects.labels[-1] if binary else None,
            "observed": subjects.labels[subjects.classes[row]],
            "predicted": subjects.labels[np.bincount(held.chosen[own]).argmax()],
            "value": scores[own].mean(),
            "samples": scores[own],
            "folds": folds[own],
        }
        for row, own in zip(held.rows[by_row[:, 0]], by_row, strict=True)
    ]


def importance_rows(validation: Validation) -> Iterator[Row]:
    """Yield a forest's leading predictors."""
    for name, total in Counter(validation.importances).most_common(LEADING_IMPORTANCES):
        yield {"part": "importance", "name": name, "value": total / len(validation.folds)}


def _scores(cell: Cell, held: Held) -> Floats:
    if len(cell.subjects.labels) == 2:
        return held.values[:, -1]
    return held.values[np.arange(len(held.rows)), cell.subjects.classes[held.rows]]
