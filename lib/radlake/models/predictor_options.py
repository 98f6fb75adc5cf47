"""The settings that say how an experiment's features become its predictors."""

from typing import Annotated, Literal, Self

from pydantic import Field, PositiveInt, model_validator

from radlake.options import OneOrMany, Section

Share = Annotated[float, Field(gt=0, le=1)]
Trees = Annotated[int, Field(ge=1, le=2_000)]
Subsamples = Annotated[int, Field(ge=1, le=100_000)]


class Redundancy(Section):
    """Drops each feature that is too well correlated with an earlier one that was kept.

    Attributes:
        method: `spearman` drops above an absolute rank correlation, and `r2` at or above a squared Pearson
            correlation.
        threshold: That correlation.
    """

    KEY_FIELDS = "method threshold"

    method: Literal["spearman", "r2"]
    threshold: Share


class Selection(Section):
    """Stability selection. The nested protocol repeats it in every fold, so it has counts of its own.

    Attributes:
        selectors: `univariate`: Cox Wald test. `forest`: minimal depth under the mean, in a survival forest
            split by log-rank scores at 64 quantiles. `lasso`: Cox lasso, its penalty tuned once per training
            set by five-fold deviance.
        subsamples: The number of subsamples under `as-published`.
        keep: A selector keeps a feature that it chose in this many of them. It stops once that is certain for
            every feature.
        nested_subsamples: The number of subsamples in each training fold, under `nested`.
        nested_keep: As `keep`, for those.
        fraction: The share of people in each subsample, stratified by event.
        agreement: How many selectors must keep a feature.
        p_value: The level of the univariate test.
        trees: The size of the survival forest.
        subjects_per_feature: A selector keeps at most one feature for this many people: those with the
            largest Wald scores.
    """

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
    """How features become predictors. The steps run in the order of these keys.

    First, features are standardised, those that are constant or could not be harmonized are dropped, and a
    missing value takes the training mean.

    Attributes:
        robust: Keep the features whose ICC has a lower bound above this, under every source of
            `robustness`.
        drop_affected: Horng et al.'s DROP: remove the features that still differ by a batch variable
            (Anderson–Darling p < 0.05).
        redundancy: Remove features that are correlated with others.
        selection: Stability selection, for survival. `{}` turns it on.
        pca: Keep this many principal components.
    """

    KEY_FIELDS = "drop_affected redundancy selection pca"

    robust: Annotated[float, Field(gt=0, lt=1)] | None
    drop_affected: bool
    redundancy: Redundancy | None
    selection: Selection | None
    pca: PositiveInt | None


def without_selection(predictors: Predictors) -> Predictors:
    """Refuse stability selection, for the kinds of experiment that have no follow-up."""
    if predictors.selection:
        raise ValueError("selection is for survival experiments; use pca or redundancy, or the forest alone")
    return predictors


class Stability(Section):
    """Refits on the signature features that correlate across normalizations.

    Under the nested protocol, this is judged in each training fold.

    Attributes:
        methods: A feature must agree with this many normalizations, its own included.
        threshold: The Spearman correlation above which it agrees.
    """

    KEY_FIELDS = "methods threshold"

    methods: Annotated[int, Field(ge=2)]
    threshold: Share
