"""Evaluates one cell of a survival or classification experiment."""

from collections.abc import Iterator
from typing import cast

from radlake.models.cells import CellData
from radlake.models.new_centre import HeldOutCentres
from radlake.models.options import UNSEEN, OutcomeExperiment
from radlake.models.rows import ResultRow
from radlake.models.scoring import (
    fold_rows,
    fold_scores,
    importance_rows,
    instability,
    prediction_rows,
    score_rows,
)
from radlake.models.splits import cross_validation
from radlake.models.survival import survival_rows
from radlake.models.validation import Validator


def evaluate_prediction(cell: CellData) -> Iterator[ResultRow]:
    """Yield the cross-validated results of each model, and those at unseen centres if every cell has them."""
    experiment, validator = cast(OutcomeExperiment, cell.setup.experiment), Validator(cell)
    validation = validator.run(cross_validation(cell))
    shares = {model: instability(cell, validation.held(model)) for model in experiment.model_names()}
    if experiment.TIMED:
        yield from survival_rows(cell, validation, validator.final(), shares)
    for model, share in shares.items():
        by_fold = fold_scores(cell, validation, model)
        yield from () if experiment.TIMED else prediction_rows(cell, validation, model)
        yield from fold_rows(cell, validation, model, by_fold)
        yield from score_rows(cell, validation, model, by_fold, instability=share)
    yield from importance_rows(validation)
    if (experiment.leave_one_centre_out or cell.setup.train_centre) and cell.subjects.centre_codes.any():
        centres = HeldOutCentres(validator, validation)
        yield from centres.rows() if cell.blocks else ()  # A baseline needs only its overall score.
        for model, share in shares.items() if centres.unseen.folds else ():
            by_fold = fold_scores(cell, centres.unseen, model)
            # With one training centre, nobody who is scored trains a model.
            mutual = 0.0 if cell.setup.train_centre else share
            yield from score_rows(cell, centres.unseen, model, by_fold, instability=mutual, suffix=UNSEEN)
