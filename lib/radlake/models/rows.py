"""What evaluating a cell yields. Each class is a row of one table, whose schema describes the columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from radlake.models.arrays import Floats


@dataclass(frozen=True, kw_only=True)
class ResultRow:
    """A row of a result. `key` is filled in once the whole result is there."""

    table: ClassVar[str]

    key: str = ""


@dataclass(frozen=True, kw_only=True)
class StatusRow(ResultRow):
    """Marks a result as complete, and says why it has no scores if it was refused."""

    table = "result_status"

    failure: str | None = None


@dataclass(frozen=True, kw_only=True)
class ScanRow(ResultRow):
    """A scan that the result rests on, and the vectors read for it."""

    table = "result_scans"

    person_id: str
    scan_id: str
    vector_keys: list[str]


@dataclass(frozen=True, kw_only=True)
class ScoreRow(ResultRow):
    """A metric with its 95% interval. The one that ranks cells also keeps its resamples."""

    table = "result_scores"

    model: str
    metric: str
    value: float
    ci_low: float | None = None
    ci_high: float | None = None
    n_subjects: int
    n_folds: int | None = None
    n_failed_folds: int | None = None
    note: str | None = None
    samples: Floats | None = None
    in_bag: Floats | None = None
    out_of_bag: Floats | None = None


@dataclass(frozen=True, kw_only=True)
class FoldRow(ResultRow):
    """One model's score in one held-out fold."""

    table = "result_folds"

    model: str
    repetition: int
    fold: int
    metric: str
    value: float
    n_subjects: int
    n_predictors: int
    signature: list[str] | None
    note: str | None


@dataclass(frozen=True, kw_only=True)
class PredictionRow(ResultRow):
    """One scan's out-of-fold predictions."""

    table = "result_predictions"

    model: str
    person_id: str
    scan_id: str
    centre: str
    positive: str | None
    observed: str
    predicted: str | None
    follow_up: float | None = None
    score: float
    scores: Floats
    folds: Sequence[int]


@dataclass(frozen=True, kw_only=True)
class FeatureRow(ResultRow):
    """A feature's part in a cell's models: its place in the signature, or its importance to a forest."""

    table = "result_features"

    feature: str
    in_signature: bool | None = None
    coefficient: float | None = None
    fold_share: float | None = None
    importance: float | None = None


@dataclass(frozen=True, kw_only=True)
class CentreRow(ResultRow):
    """A metric at one held-out centre, beside its cross-validated value without that centre."""

    table = "result_centres"

    model: str
    metric: str
    centre: str
    validation_value: float | None
    value: float | None = None
    ci_low: float | None = None
    ci_high: float | None = None
    n_subjects: int
    note: str | None


@dataclass(frozen=True, kw_only=True)
class NewCentreRow(ResultRow):
    """How the primary model fares at held-out centres, on the whole and at the worst of them."""

    table = "result_new_centres"

    n_new_centres: int
    new_centre_value: float
    new_centre_drop: float
    new_centre_drop_ci_low: float
    new_centre_drop_ci_high: float
    worst_centre: str
    worst_centre_value: float
    worst_centre_drop: float
    worst_centre_drop_ci_low: float
    worst_centre_drop_ci_high: float
    calibration_centre: str | None = None
    calibration_ratio: float | None = None
    calibration_ci_low: float | None = None
    calibration_ci_high: float | None = None


@dataclass(frozen=True, kw_only=True)
class DivergenceRow(ResultRow):
    """The divergences of one feature family between two centres."""

    table = "result_divergences"

    first_centre: str
    second_centre: str
    family: str
    n_features: int
    mean_divergence: float
    sd_divergence: float
    share_similar: float
    null_share: float


@dataclass(frozen=True, kw_only=True)
class ContrastRow(ResultRow):
    """A quantity compared between two groups, by a rank test's p-value or by a correlation."""

    table = "result_contrasts"

    quantity: str
    first_group: str | None
    second_group: str | None
    p_value: float | None = None
    correlation: float | None = None


@dataclass(frozen=True, kw_only=True)
class RefitRow(ResultRow):
    """A method's score on its stable features alone."""

    table = "result_refits"

    normalization: str
    harmonization: str
    model: str
    metric: str
    value: float
    ci_low: float | None
    ci_high: float | None


@dataclass(frozen=True, kw_only=True)
class RecipeRow(ResultRow):
    """A model fitted on all its subjects, as JSON."""

    table = "result_recipes"

    model: str
    recipe: str


@dataclass(frozen=True, kw_only=True)
class TermRow(ResultRow):
    """One predictor of a regression that was fitted on all its training subjects."""

    table = "result_terms"

    model: str
    class_name: str | None
    position: int
    predictor: str
    source: str
    reference_level: str | None
    mean: float
    sd: float
    coefficient: float
    intercept: float
    ratio: float
    ci_low: float | None
    ci_high: float | None
    optimistic: bool
    proportional_hazards_p: float
    volume_correlation: float
    volume_in_disguise: bool


@dataclass(frozen=True, kw_only=True)
class CurveRow(ResultRow):
    """A point of a curve."""

    table = "result_curves"

    curve: str
    series: str
    day: float | None
    x: float
    y: float
    ci_low: float | None = None
    ci_high: float | None = None
    n_subjects: int


@dataclass(frozen=True, kw_only=True)
class HoldoutRow(ResultRow):
    """A model's scoring on a test set."""

    table = "result_holdouts"

    model: str
    model_key: str
    n_subjects: int
    n_events: int | None
    n_unscored: int
    enrolled: list[str]
    cut_off: float | None


TABLES = (*(row.table for row in ResultRow.__subclasses__() if row is not StatusRow), StatusRow.table)
"""The status comes last, so that a result is marked complete only once its other rows are stored."""
