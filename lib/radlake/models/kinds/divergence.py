"""Experiments that compare the distribution of each feature between centres."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from pydantic import PositiveFloat

from radlake.models.options import CentreExperiment
from radlake.models.predictor_options import Redundancy

if TYPE_CHECKING:
    from radlake.models.cells import CellData
    from radlake.models.rows import ResultRow


class Divergence(CentreExperiment):
    """Jensen-Shannon divergence of each feature between pairs of centres.

    Attributes:
        redundancy: Which correlated features are dropped, before harmonization.
        threshold: A feature is similar between two centres when its divergence is below this many nats.
    """

    KEY_FIELDS = "kind redundancy threshold"
    METRIC = "share_similar"
    sentence = "Features were compared between centres by the Jensen-Shannon divergence of their densities."

    redundancy: Redundancy | None
    threshold: PositiveFloat

    def model_names(self) -> tuple[str, ...]:
        return ("kde",)

    def evaluate(self, cell: "CellData") -> "Iterator[ResultRow]":
        from radlake.models.divergence import evaluate_divergence

        return evaluate_divergence(cell)
