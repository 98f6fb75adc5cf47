"""Experiments that predict a patient's class."""

from typing import Literal

from pydantic import field_validator

from radlake.models.options import OutcomeExperiment
from radlake.models.predictor_options import Trees, without_selection
from radlake.options import Word


class Classification(OutcomeExperiment):
    """Models of a class, scored by the AUC, or with more than two classes by balanced accuracy.

    Attributes:
        target: A column of up to 50 classes. Derive classes from a measurement with a variable's `groups`.
        positive: The positive one of two classes; by default the last in order.
        trees: The size of the forest.
    """

    KEY_FIELDS = "kind target positive models trees rank_by"
    METRIC = "auc"
    sentence = "Classifiers were scored among patients of one centre and one fold."

    target: str
    positive: Word | None
    trees: Trees
    rank_by: Literal["auc", "auc_unseen", "balanced_accuracy", "balanced_accuracy_unseen"] | None

    _no_selection = field_validator("predictors")(without_selection)

    def outcome_columns(self) -> tuple[str, ...]:
        return (self.target,)
