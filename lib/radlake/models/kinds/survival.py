"""Experiments that predict the time to an event."""

from typing import Annotated, Literal

from pydantic import Field, FiniteFloat, PositiveFloat

from radlake.errors import Refusal
from radlake.models.options import OutcomeExperiment
from radlake.models.outcome_options import Event, Time
from radlake.options import OneOrMany


class Survival(OutcomeExperiment):
    """Models of the time to an event, scored by Harrell's concordance.

    Attributes:
        time: The follow-up.
        event: Whether it ended in the event.
        horizons: Days at which to report `auc_at_DAYS`, weighted for censoring. One beyond all follow-up is
            refused.
        events_per_predictor: A model with fewer training events is refused, unless it has PCA, selection or a
            penalty.
    """

    KEY_FIELDS = "kind time event models horizons events_per_predictor rank_by"
    TIMED = True
    METRIC = "c_index"
    sentence = (
        "Survival models were scored by Harrell's concordance, over pairs from one centre and one fold."
    )

    time: Time
    event: Event
    horizons: Annotated[tuple[Annotated[FiniteFloat, Field(gt=0)], ...], OneOrMany]
    events_per_predictor: PositiveFloat
    rank_by: Literal["c_index", "c_index_unseen"] | None

    def outcome_columns(self) -> tuple[str, ...]:
        return (*self.time.names(), self.event.column)

    def require_support(self, n_predictors: int, n_events: int) -> None:
        restrained = self.penalty or self.predictors.pca or self.predictors.selection
        if not restrained and n_predictors * self.events_per_predictor > n_events:
            raise Refusal(
                f"{n_predictors} predictors are more than {n_events} training events can support; set "
                "predictors.pca, predictors.selection or a penalty"
            )
