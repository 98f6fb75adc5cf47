"""The harmonization methods as scikit-learn transformers over DataFrames."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self

import pandas as pd
from pydantic import ValidationError
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from radlake.errors import Refusal, listing
from radlake.harmonize.batches import column
from radlake.harmonize.fitted import Fitted
from radlake.harmonize.methods import fit_harmonization
from radlake.harmonize.options import EmpiricalBayes, Harmonization

Columns = str | Sequence[str]
Reference = str | float | Mapping[str, str | float] | None


class Harmonizer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """What the transformers share. They return the input's rows and columns, set-aside features unchanged.

    Covariates are matched to the features by index. Under cross-validation give the whole table to the
    constructor: scikit-learn cuts a fit parameter down to the training rows, and passes none to scoring.

    Args:
        batch: The batch variable, or several for the methods that take them.
        protect: Covariates whose effects are kept. Never list an outcome that a later step predicts.
        categorical: Protected covariates that are categories although they are coded as numbers.
        covariates: The table that holds all these columns. One given to a method takes precedence.
        normal_scores: Map each feature to pooled normal scores first. The output is then in those scores.
        empirical_bayes: `parametric`, `non-parametric` or `none`.
        mean_only: Leave the batches' variances alone.
        reference_batch: The level to move the others to; with several variables, a mapping by variable.
        on_missing_batch: `refuse`, or `pool` to make the missing a level of their own.
        pool_below: Levels with fewer training rows are pooled as one.
        random_state: Seeds the breaking of ties in normal scores.

    Attributes:
        fitted_: The estimates, with `set_aside`, `search`, `gmm_feature` and `to_json`.
    """

    fitted_: Fitted

    def __init__(
        self,
        batch: Columns,
        protect: Columns = (),
        *,
        categorical: Columns = (),
        covariates: pd.DataFrame | None = None,
        normal_scores: bool = False,
        empirical_bayes: EmpiricalBayes = "parametric",
        mean_only: bool = False,
        reference_batch: Reference = None,
        on_missing_batch: Literal["refuse", "pool"] = "refuse",
        pool_below: int = 0,
        random_state: int = 0,
    ) -> None:
        self.batch = batch
        self.protect = protect
        self.categorical = categorical
        self.covariates = covariates
        self.normal_scores = normal_scores
        self.empirical_bayes = empirical_bayes
        self.mean_only = mean_only
        self.reference_batch = reference_batch
        self.on_missing_batch = on_missing_batch
        self.pool_below = pool_below
        self.random_state = random_state

    def _method(self) -> str:
        """Return the method's name in a study file, without `scores+`."""
        raise NotImplementedError

    def fit(self, X: pd.DataFrame, y: object = None, *, covariates: pd.DataFrame | None = None) -> Self:
        """Learn the estimates, warning of batches under ten rows. `y` is never used.

        Raises:
            Refusal: A batch is missing, under three rows, or inseparable from a protected covariate.
        """
        settings = self._settings()
        table = self._table(X, covariates, self.covariates)
        coded = [self.categorical] if isinstance(self.categorical, str) else self.categorical
        own = {name: column(table, name) for name in settings.variables()}
        self._covariates = pd.DataFrame(own | {name: column(table, name).astype(object) for name in coded})
        label = ("scores+" if self.normal_scores else "") + self._method()
        self.fitted_ = fit_harmonization(label, settings, X, self._covariates, seed=self.random_state)
        validate_data(self, X, skip_check_array=True)
        for note in self.fitted_.warnings():
            warnings.warn(note, stacklevel=2)
        return self

    def transform(self, X: pd.DataFrame, *, covariates: pd.DataFrame | None = None) -> pd.DataFrame:
        """Harmonize rows of known batches. Without `covariates`, those that `fit` had are used."""
        table = self._scoring_table(X, covariates)
        return self.fitted_.apply(X, table)

    def fit_transform(
        self, X: pd.DataFrame, y: object = None, *, covariates: pd.DataFrame | None = None
    ) -> pd.DataFrame:
        """Fit, then harmonize the same rows."""
        return self.fit(X, covariates=covariates).transform(X)

    def enrol(self, X: pd.DataFrame, *, covariates: pd.DataFrame | None = None) -> Self:
        """Add new batch levels from at least ten rows each. Rows of known levels keep their values."""
        table = self._scoring_table(X, covariates)
        self.fitted_ = self.fitted_.enrol(X, table)
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _settings(self) -> Harmonization:
        keys = set(Harmonization.model_fields) & set(self.get_params(deep=False))
        try:
            return Harmonization.model_validate({key: getattr(self, key) for key in keys})
        except ValidationError as error:
            problems = (" ".join([*map(str, each["loc"]), each["msg"]]) for each in error.errors())
            raise Refusal(f"{type(self).__name__}: {listing(problems)}") from None

    def _scoring_table(self, features: pd.DataFrame, covariates: pd.DataFrame | None) -> pd.DataFrame:
        check_is_fitted(self)
        return self._table(features, covariates, self._covariates)

    def _table(self, features: object, given: pd.DataFrame | None, kept: pd.DataFrame | None) -> pd.DataFrame:
        table = kept if given is None else given
        if not isinstance(features, pd.DataFrame):
            raise Refusal(
                f"{type(self).__name__} matches rows by index, so it needs a DataFrame; in a Pipeline put it "
                'first, or call set_output(transform="pandas")'
            )
        if not isinstance(table, pd.DataFrame):
            raise Refusal(f"{type(self).__name__} needs its batch variables; pass a DataFrame as covariates=")
        return table


class ComBat(Harmonizer):
    """ComBat (Johnson et al. 2007) for one batch variable, with neuroCombat's numbers."""

    def _method(self) -> str:
        return "combat"


class JointComBat(Harmonizer):
    """ComBat for several batch variables in one fit. With `normal_scores=True` it is the presets' method."""

    def _method(self) -> str:
        return "joint"


class CovBat(Harmonizer):
    """CovBat (Chen et al. 2022), which also evens out the covariance between features."""

    def _method(self) -> str:
        return "covbat"


class QuantileComBat(Harmonizer):
    """Campello et al.'s method: each batch's quantiles are mapped to a normal's, and then ComBat."""

    def _method(self) -> str:
        return "quantile+combat"


class OPNestedComBat(Harmonizer):
    """OPNested ComBat (Horng et al. 2022): one ComBat per batch variable, in the best order.

    Args:
        gmm: Add the grouping that a Gaussian mixture finds to the `batch` variables (OPNested+GMM), or to
            those to `protect` (OPNested−GMM). See `Harmonizer` for the other arguments.
    """

    def __init__(
        self,
        batch: Columns,
        protect: Columns = (),
        *,
        gmm: Literal["batch", "protect"] | None = None,
        categorical: Columns = (),
        covariates: pd.DataFrame | None = None,
        normal_scores: bool = False,
        empirical_bayes: EmpiricalBayes = "parametric",
        mean_only: bool = False,
        reference_batch: Reference = None,
        on_missing_batch: Literal["refuse", "pool"] = "refuse",
        pool_below: int = 0,
        random_state: int = 0,
    ) -> None:
        super().__init__(
            batch,
            protect,
            categorical=categorical,
            covariates=covariates,
            normal_scores=normal_scores,
            empirical_bayes=empirical_bayes,
            mean_only=mean_only,
            reference_batch=reference_batch,
            on_missing_batch=on_missing_batch,
            pool_below=pool_below,
            random_state=random_state,
        )
        self.gmm = gmm

    def _method(self) -> str:
        methods = {None: "opnested", "batch": "opnested+gmm", "protect": "opnested-gmm"}
        if self.gmm not in methods:
            raise Refusal(f"gmm is {self.gmm!r}; use None, 'batch' or 'protect'")
        return methods[self.gmm]
