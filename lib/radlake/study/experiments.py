"""The `experiments` of a study file."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from radlake.study.outcomes import Event, Time
from radlake.study.section import Names, OneOrMany, Section

Protocol = Literal["nested", "as-published"]
Share = Annotated[float, Field(gt=0, le=1)]
Trees = Annotated[int, Field(ge=1, le=5_000)]
Subsamples = Annotated[int, Field(ge=1, le=100_000)]


class Redundancy(Section):
    """Drops each feature that is too well correlated with an earlier one that was kept."""

    method: Literal["spearman", "r2"]
    threshold: Share


class Selection(Section):
    """Stability selection. The nested protocol repeats it in every fold, so it has counts of its own."""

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

    drop_affected: bool
    redundancy: Redundancy | None
    selection: Selection | None
    pca: PositiveInt | None


class Stability(Section):
    """Refits on the signature features that correlate across normalizations."""

    methods: Annotated[int, Field(ge=2)]
    threshold: Share


class BaseExperiment(Section):
    """What every experiment has: its subjects, its cells and its resampling."""

    name: Annotated[str, Field(min_length=1)]
    protocol: Annotated[tuple[Protocol, ...], OneOrMany]
    subgroup: dict[str, Annotated[tuple[bool | float | str, ...], OneOrMany]]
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


class OutcomeExperiment(BaseExperiment):
    """An experiment that predicts something about the patient."""

    predictors: Predictors
    penalty: NonNegativeFloat
    clinical: Names
    add_clinical: bool
    baselines: Annotated[tuple[Literal["clinical", "volume", "centre"], ...], OneOrMany]
    leave_one_centre_out: bool
    train_centres: Names
    protect_outcome: bool
    stability: Stability | None
    rank_by: str | None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if "clinical" in self.baselines and not self.clinical:
            raise ValueError("the clinical baseline has no variables; list them under 'clinical'")
        if self.leave_one_centre_out and self.train_centres:
            raise ValueError("leave_one_centre_out and train_centres both test unseen centres; keep one")
        if self.stability and not self.predictors.selection:
            raise ValueError("stability judges the features of a signature; add predictors.selection")
        return self


class Survival(OutcomeExperiment):
    """Cox and Poisson models of the time to an event."""

    kind: Literal["survival"]
    time: Time
    event: Event
    models: Annotated[tuple[Literal["cox", "poisson"], ...], OneOrMany, Field(min_length=1)]
    horizons: Annotated[tuple[PositiveFloat, ...], OneOrMany]
    events_per_predictor: PositiveFloat


class Classification(OutcomeExperiment):
    """Forest and logistic models of a class."""

    kind: Literal["classification"]
    target: str
    models: Annotated[tuple[Literal["forest", "logistic"], ...], OneOrMany, Field(min_length=1)]
    trees: Trees


class CentreExperiment(BaseExperiment):
    """An experiment that measures what the features reveal about where a scan was made."""

    target: str
    permutations: Annotated[int, Field(ge=2, le=10_000)]


class CentreIdentification(CentreExperiment):
    """A forest that tries to name the centre, beside its shuffled-label null."""

    kind: Literal["centre-identification"]
    predictors: Predictors
    trees: Trees
    uninformative_above: Share


class Divergence(CentreExperiment):
    """Jensen-Shannon divergence of each feature between pairs of centres."""

    kind: Literal["divergence"]
    redundancy: Redundancy | None
    threshold: PositiveFloat


Experiment = Annotated[
    Survival | Classification | CentreIdentification | Divergence, Field(discriminator="kind")
]
