"""Evaluates one cell of a survival or classification experiment."""

from collections.abc import Iterator
from typing import cast

from radlake.models.cells import Cell
from radlake.models.options import UNSEEN, OutcomeExperiment, Survival
from radlake.models.resampling import Row
from radlake.models.scoring import (
    centre_rows,
    fold_rows,
    fold_scores,
    importance_rows,
    prediction_rows,
    score_rows,
)
from radlake.models.splits import cross_validation, unseen_centres
from radlake.models.survival import survival_rows
from radlake.models.validation import Validator


def evaluate_prediction(cell: Cell) -> Iterator[Row]:
    """Yield the cross-validated results of each model, and those at unseen centres if they are asked for."""
    experiment, validator = cast(OutcomeExperiment, cell.setup.experiment), Validator(cell)
    validation = validator.run(cross_validation(cell))
    predictions = {model: prediction_rows(cell, validation, model) for model in experiment.model_names()}
    if isinstance(experiment, Survival):
        yield from survival_rows(cell, validation, validator.final(), predictions)
    else:
        yield from (row for rows in predictions.values() for row in rows)
        yield from importance_rows(validation)
    for model in experiment.model_names():
        by_fold = fold_scores(cell, validation, model)
        yield from fold_rows(cell, validation, model, by_fold)
        yield from score_rows(cell, validation, model, by_fold)
    if (experiment.leave_one_centre_out or cell.setup.train_centre) and cell.subjects.centre_codes.any():
        unseen = validator.run(unseen_centres(cell), detail=False)
        for model in experiment.model_names():
            yield from centre_rows(cell, unseen, model)
            if unseen.folds:
                yield from score_rows(cell, unseen, model, fold_scores(cell, unseen, model), suffix=UNSEEN)
