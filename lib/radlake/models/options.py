"""The `experiments` of a study file."""

from abc import abstractmethod
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    FiniteFloat,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from radlake.models.outcome_options import Event, Time
from radlake.options import Names, OneOrMany, Section, Word

UNSEEN = "_unseen"
"""Ends the name of a metric that is measured at held-out centres."""

Protocol = Literal["nested", "as-published"]
Share = Annotated[float, Field(gt=0, le=1)]
Trees = Annotated[int, Field(ge=1, le=2_000)]
Subsamples = Annotated[int, Field(ge=1, le=100_000)]


class Redundancy(Section):
    """Drops each feature that is too well correlated with an earlier one that was kept."""

    KEY_FIELDS = "method threshold"

    method: Literal["spearman", "r2"]
    threshold: Share


class Selection(Section):
    """Stability selection. The nested protocol repeats it in every fold, so it has counts of its own."""

    KEY_FIELDS = (
        "selectors subsamples keep nested_subsamples nested_keep fraction agreement p_value trees "
        "subjects_per_feature"
    )

    selectors: Annotated[tuple[Literal["univariate", "forest", "lasso"], ...], OneOrMany, Field(min_length=1)]
    subsamples: Subsamples
    keep: PositiveInt
    nested_subsamples: Subsamples
    nested_keep: PositiveInt
    fraction: Share
    agreement: PositiveInt
    p_value: Share
    trees: Trees
    subjects_per_feature: PositiveInt

    @model_validator(mode="after")
    def _attainable(self) -> Self:
        for prefix, protocol in (("", "as-published"), ("nested_", "nested")):
            subsamples, keep = self.counts(protocol)
            if keep > subsamples:
                raise ValueError(f"{prefix}keep is {keep} but {prefix}subsamples is {subsamples}; set both")
        if self.agreement > len(set(self.selectors)):
            raise ValueError(f"agreement is {self.agreement}, more than the selectors listed; lower it")
        return self

    def counts(self, protocol: str) -> tuple[int, int]:
        """Return the number of subsamples, and in how many of them a feature must be chosen."""
        if protocol == "nested":
            return self.nested_subsamples, self.nested_keep
        return self.subsamples, self.keep


class Predictors(Section):
    """How features become predictors. The steps run in the order of these keys."""

    KEY_FIELDS = "drop_affected redundancy selection pca"

    drop_affected: bool
    redundancy: Redundancy | None
    selection: Selection | None
    pca: PositiveInt | None


def _without_selection(predictors: Predictors) -> Predictors:
    if predictors.selection:
        raise ValueError("selection is for survival experiments; use pca or redundancy, or the forest alone")
    return predictors


class Stability(Section):
    """Refits on the signature features that correlate across normalizations."""

    KEY_FIELDS = "methods threshold"

    methods: Annotated[int, Field(ge=2)]
    threshold: Share


class BaseExperiment(Section):
    """What every experiment has: its subjects, its cells and its resampling."""

    KEY_FIELDS = (
        "name kind protocol subgroup cohorts sequences phases regions normalizations "
        "discretizations harmonizations combine features exclude_features volume_feature folds "
        "repeats bootstraps rank_tests"
    )

    name: Annotated[str, Field(min_length=1)]
    kind: str
    protocol: Annotated[tuple[Protocol, ...], OneOrMany]
    subgroup: dict[str, Annotated[tuple[Word, ...], OneOrMany]]
    cohorts: str | None
    sequences: Names
    phases: Names
    regions: Names
    normalizations: Names
    discretizations: Names
    harmonizations: Names
    combine: Annotated[tuple[Literal["sequences", "phases", "regions"], ...], OneOrMany]
    features: Annotated[Names, Field(min_length=1)]
    exclude_features: Names
    volume_feature: Names
    folds: Annotated[int, Field(ge=2, le=100)]
    repeats: Annotated[int, Field(ge=1, le=10_000)]
    bootstraps: Annotated[int, Field(ge=100, le=10_000)]
    rank_tests: bool

    def protocols(self, default: str) -> tuple[str, ...]:
        """Return the protocols to run, given the study's."""
        return tuple(dict.fromkeys(self.protocol)) or (default,)

    @abstractmethod
    def model_names(self) -> tuple[str, ...]:
        """Return the models that each cell fits; the first is the primary one."""

    @abstractmethod
    def outcome_columns(self) -> tuple[str, ...]:
        """Return the cohort's columns that say what is to be predicted."""

    def columns(self) -> tuple[str, ...]:
        """Return the cohort's columns that the experiment names."""
        return (*self.outcome_columns(), *self.subgroup, *filter(None, [self.cohorts]))

    def selects(self) -> bool:
        """Tell whether cells choose a signature."""
        return False


class OutcomeExperiment(BaseExperiment):
    """An experiment that predicts something about the patient."""

    KEY_FIELDS = (
        "predictors penalty clinical add_clinical baselines leave_one_centre_out train_centres "
        "protect_outcome stability models rank_by"
    )

    predictors: Predictors
    penalty: Annotated[FiniteFloat, Field(ge=0)]
    clinical: Names
    add_clinical: bool
    baselines: Annotated[tuple[Literal["clinical", "volume", "centre"], ...], OneOrMany]
    leave_one_centre_out: bool
    train_centres: Names
    protect_outcome: bool
    stability: Stability | None
    models: tuple[str, ...]
    rank_by: str | None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if "clinical" in self.baselines and not self.clinical:
            raise ValueError("the clinical baseline has no variables; list them under 'clinical'")
        if self.leave_one_centre_out and self.train_centres:
            raise ValueError("leave_one_centre_out and train_centres both test unseen centres; keep one")
        if self.stability and not self.predictors.selection:
            raise ValueError("stability judges the features of a signature; add predictors.selection")
        if (self.rank_by or "").endswith(UNSEEN) and not (self.leave_one_centre_out or self.train_centres):
            raise ValueError(f"rank_by: {self.rank_by} needs leave_one_centre_out or train_centres")
        return self

    def model_names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.models))

    def columns(self) -> tuple[str, ...]:
        return (*super().columns(), *self.clinical)

    def selects(self) -> bool:
        return self.predictors.selection is not None


class Survival(OutcomeExperiment):
    """Cox and Poisson models of the time to an event."""

    KEY_FIELDS = "kind time event models horizons events_per_predictor rank_by"

    kind: Literal["survival"]
    time: Time
    event: Event
    models: Annotated[tuple[Literal["cox", "poisson"], ...], OneOrMany, Field(min_length=1)]
    horizons: Annotated[tuple[Annotated[FiniteFloat, Field(gt=0)], ...], OneOrMany]
    events_per_predictor: PositiveFloat
    rank_by: Literal["c_index", "c_index_unseen"] | None

    def outcome_columns(self) -> tuple[str, ...]:
        return (*self.time.names(), self.event.column)


class Classification(OutcomeExperiment):
    """Forest and logistic models of a class."""

    KEY_FIELDS = "kind target positive models trees rank_by"

    kind: Literal["classification"]
    target: str
    positive: Word | None
    models: Annotated[tuple[Literal["forest", "logistic"], ...], OneOrMany, Field(min_length=1)]
    trees: Trees
    rank_by: Literal["auc", "auc_unseen", "balanced_accuracy", "balanced_accuracy_unseen"] | None

    _no_selection = field_validator("predictors")(_without_selection)

    def outcome_columns(self) -> tuple[str, ...]:
        return (self.target,)


class CentreExperiment(BaseExperiment):
    """An experiment that measures what the features reveal about where a scan was made."""

    KEY_FIELDS = "target permutations"

    target: str
    permutations: Annotated[int, Field(ge=2, le=10_000)]

    def outcome_columns(self) -> tuple[str, ...]:
        return (self.target,)


class CentreIdentification(CentreExperiment):
    """A forest that tries to name the centre, beside its shuffled-label null."""

    KEY_FIELDS = "kind predictors trees uninformative_above"

    kind: Literal["centre-identification"]
    predictors: Predictors
    trees: Trees
    uninformative_above: Share

    _no_selection = field_validator("predictors")(_without_selection)

    def model_names(self) -> tuple[str, ...]:
        return ("forest",)


class Divergence(CentreExperiment):
    """Jensen-Shannon divergence of each feature between pairs of centres."""

    KEY_FIELDS = "kind redundancy threshold"

    kind: Literal["divergence"]
    redundancy: Redundancy | None
    threshold: PositiveFloat

    def model_names(self) -> tuple[str, ...]:
        return ("kde",)


def _kind_in_any_case(given: Any) -> Any:
    """The kind picks the class, so it is read before `Section` can fold the keys."""
    if not isinstance(given, dict):
        return given
    return {"kind" if str(key).lower() == "kind" else key: value for key, value in given.items()}


Experiment = Annotated[
    Survival | Classification | CentreIdentification | Divergence,
    Field(discriminator="kind"),
    BeforeValidator(_kind_in_any_case),
]
