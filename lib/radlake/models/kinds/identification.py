"""Experiments that try to tell the centre from the features."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from pydantic import field_validator

from radlake.models.options import CentreExperiment
from radlake.models.predictor_options import Predictors, Share, Trees, without_selection

if TYPE_CHECKING:
    from radlake.models.cells import CellData
    from radlake.models.rows import ResultRow

UNINFORMATIVE = "uninformative"
"""The verdict on a cell that scores far from chance on shuffled labels too."""


class CentreIdentification(CentreExperiment):
    """A forest that tries to name the centre, beside its shuffled-label null.

    Its time grows with `permutations` × `folds` × `trees`.

    Attributes:
        predictors: How features become predictors.
        trees: The size of the forest.
        uninformative_above: A cell is uninformative when its null is further than this from 1 / the number of
            centres.
    """

    KEY_FIELDS = "kind predictors trees uninformative_above"
    METRIC = "balanced_accuracy"
    SIGN = -1
    sentence = "A random forest tried to identify the centre, beside the same pipeline on shuffled labels."

    predictors: Predictors
    trees: Trees
    uninformative_above: Share

    _no_selection = field_validator("predictors")(without_selection)

    def model_addresses(self) -> dict[str, str]:
        return {"forest": "forest"}

    def evaluate(self, cell: "CellData") -> "Iterator[ResultRow]":
        from radlake.models.identification import evaluate_identification

        return evaluate_identification(cell)
