"""The harmonization methods as scikit-learn transformers over DataFrames."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Literal, Self

import pandas as pd
from pydantic import ValidationError
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from radlake.errors import Refusal, listing
from radlake.harmonize.batches import RELIABLE_BATCH, column
from radlake.harmonize.fitted import Fitted
from radlake.harmonize.known_rows import KnownRows
from radlake.harmonize.methods import fit_harmonization
from radlake.harmonize.options import EmpiricalBayes, Harmonization
from radlake.harmonize.registry import HARMONIZATIONS, find
from radlake.harmonize.tables import matched

Columns = str | Sequence[str]
Reference = str | float | Mapping[str, str | float] | None


class Harmonizer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """What the transformers share. They return the input's rows and columns, set-aside features unchanged.

    The batch and protected variables come from `covariates`, a table matched to the features by index.
    Without one they are read from the columns of `X`, and left out of the output; that form works under any
    cross-validation and scorer. With metadata routing enabled, `covariates` is requested by default.

    Args:
        batch: The batch variable, or several for the methods that take them.
        protect: Covariates whose effects are kept. Never list an outcome that a later step predicts.
        smooth: Protected numbers whose effect may be curved.
        categorical: Protected covariates that are categories although they are coded as numbers.
        covariates: The table that holds all these columns. One given to a method takes precedence.
        normal_scores: Map each feature to pooled normal scores first. The output is then in those scores.
        empirical_bayes: `parametric`, `non-parametric` or `none`.
        mean_only: Leave the batches' variances alone.
        reference_batch: The level to move the others to; with several variables, a mapping by variable.
        on_missing_batch: `refuse`, or `pool` to make the missing a level of their own.
        pool_below: Levels with fewer training rows are pooled as one.
        enrol_from: The fewest rows from which `transform` learns a batch that `fit` did not see, as under
            `LeaveOneGroupOut`. It warns, and keeps nothing. None refuses every such batch.
        random_state: Seeds the breaking of ties in normal scores.

    Attributes:
        fitted_: The estimates, with `set_aside`, `search`, `gmm_feature` and `to_json`.
    """

    fitted_: Fitted
    __metadata_request__fit: ClassVar = {"covariates": True}
    __metadata_request__transform: ClassVar = {"covariates": True}

    def __init__(
        self,
        batch: Columns,
        protect: Columns = (),
        *,
        smooth: Columns = (),
        categorical: Columns = (),
        covariates: pd.DataFrame | None = None,
        normal_scores: bool = False,
        empirical_bayes: EmpiricalBayes = "parametric",
        mean_only: bool = False,
        reference_batch: Reference = None,
        on_missing_batch: Literal["refuse", "pool"] = "refuse",
        pool_below: int = 0,
        enrol_from: int | None = RELIABLE_BATCH,
        random_state: int = 0,
    ) -> None:
        self.batch = batch
        self.protect = protect
        self.smooth = smooth
        self.categorical = categorical
        self.covariates = covariates
        self.normal_scores = normal_scores
        self.empirical_bayes = empirical_bayes
        self.mean_only = mean_only
        self.reference_batch = reference_batch
        self.on_missing_batch = on_missing_batch
        self.pool_below = pool_below
        self.enrol_from = enrol_from
        self.random_state = random_state

    def _method(self) -> str:
        """Return the method's name in a study file, without `scores+`."""
        raise NotImplementedError

    def fit(self, X: pd.DataFrame, y: object = None, *, covariates: pd.DataFrame | None = None) -> Self:
        """Learn the estimates, warning of batches that are small for the method. `y` is never used.

        Raises:
            Refusal: A batch is missing, too small for the method, or inseparable from a protected covariate.
        """
        settings, given = self._settings(), self.covariates if covariates is None else covariates
        self._check_tables(X, given)
        if given is None and not set(settings.batch) & set(X.columns):
            raise Refusal(
                f"{type(self).__name__} needs its batch variables; pass a DataFrame as covariates=, or "
                "include them among the columns of X"
            )
        self._in_columns = list(settings.variables()) if given is None else []
        table = X if given is None else given
        coded = [self.categorical] if isinstance(self.categorical, str) else self.categorical
        own = {name: column(table, name) for name in settings.variables()}
        table = pd.DataFrame(own | {name: column(table, name).astype(object) for name in coded})
        features = X.drop(columns=self._in_columns) if self._in_columns else X
        self.fitted_ = fit_harmonization(self._label(), settings, features, table, seed=self.random_state)
        self._known = None if given is None else KnownRows.of(features, table, self.fitted_.features)
        validate_data(self, X, skip_check_array=True)
        for note in self.fitted_.warnings():
            warnings.warn(note, stacklevel=2)
        return self

    def transform(self, X: pd.DataFrame, *, covariates: pd.DataFrame | None = None) -> pd.DataFrame:
        """Harmonize rows. Without `covariates`, they must be rows of the table that `fit` had."""
        features, table = self._scoring_tables(X, covariates)
        fitted = self.fitted_
        if self.enrol_from is not None and (unseen := self._unseen(table)):
            smallest = find(fitted.label).smallest_batch
            try:
                fitted = fitted.enrol(features, table, minimum=max(self.enrol_from, smallest))
            except Refusal as refusal:
                if self.enrol_from <= smallest:
                    raise
                raise Refusal(f"{refusal}, or lower enrol_from as far as {smallest}") from None
            warnings.warn(
                f"{listing(unseen)} is not in the fit, and was learned from these rows for this call alone; "
                "`enrol` keeps a new batch",
                stacklevel=2,
            )
        return fitted.apply(features, table)

    def fit_transform(
        self, X: pd.DataFrame, y: object = None, *, covariates: pd.DataFrame | None = None
    ) -> pd.DataFrame:
        """Fit, then harmonize the same rows."""
        table = self.covariates if covariates is None else covariates
        return self.fit(X, covariates=table).transform(X, covariates=table)

    def enrol(self, X: pd.DataFrame, *, covariates: pd.DataFrame | None = None) -> Self:
        """Add new batch levels from at least ten rows each. Rows of known levels keep their values."""
        features, table = self._scoring_tables(X, covariates)
        self.fitted_ = self.fitted_.enrol(features, table)
        return self

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        """Name the output's columns: those of `X`, without covariates that were read from it."""
        names = super().get_feature_names_out(input_features)
        return names[[name not in self._in_columns for name in names]]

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

    def _label(self) -> str:
        label = ("scores+" if self.normal_scores else "") + self._method()
        if label not in HARMONIZATIONS.built_in:
            raise Refusal(f"{type(self).__name__}: there is no method '{label}'; leave out normal_scores")
        return label

    def _unseen(self, covariates: pd.DataFrame) -> list[str]:
        return [
            f"{batch.variable} '{level}'"
            for batch in self.fitted_.batches
            for level in sorted(set(batch.labels(covariates)).difference(batch.levels))
        ]

    def _scoring_tables(
        self, X: pd.DataFrame, given: pd.DataFrame | None
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return the features and their covariates."""
        check_is_fitted(self)
        self._check_tables(X, given)
        features = X.drop(columns=self._in_columns, errors="ignore") if self._in_columns else X
        if given is None:
            given = X if self._known is None else self._known.covariates_of(X)
        return features, matched(given, X.index)

    def _check_tables(self, features: object, covariates: object) -> None:
        if not isinstance(features, pd.DataFrame):
            raise Refusal(
                f"{type(self).__name__} matches rows by index, so it needs a DataFrame; in a Pipeline put it "
                'first, or call set_output(transform="pandas")'
            )
        if not isinstance(covariates, pd.DataFrame | None):
            raise Refusal(f"{type(self).__name__} needs its batch variables; pass a DataFrame as covariates=")


class ShrinkageComBat(Harmonizer):
    """The presets' method: batch effects as random effects, for any batch sizes and several variables.

    Its output is always in normal scores, and `empirical_bayes` has no effect on it.
    """

    def _method(self) -> str:
        return "shrinkage"

    def _label(self) -> str:
        return self._method()


class ComBat(Harmonizer):
    """ComBat (Johnson et al. 2007) for one batch variable, with neuroCombat's numbers.

    Examples:
        >>> import numpy as np, pandas as pd
        >>> sites = pd.DataFrame({"site": ["north"] * 50 + ["south"] * 50})
        >>> features = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 20))).add_prefix("f")
        >>> features[50:] += 3
        >>> harmonized = ComBat(batch="site").fit_transform(features, covariates=sites)
        >>> round(float(harmonized[50:].mean(axis=None) - harmonized[:50].mean(axis=None)))
        0
    """

    def _method(self) -> str:
        return "combat"


class JointComBat(Harmonizer):
    """ComBat for several batch variables in one fit."""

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
        smooth: Columns = (),
        categorical: Columns = (),
        covariates: pd.DataFrame | None = None,
        normal_scores: bool = False,
        empirical_bayes: EmpiricalBayes = "parametric",
        mean_only: bool = False,
        reference_batch: Reference = None,
        on_missing_batch: Literal["refuse", "pool"] = "refuse",
        pool_below: int = 0,
        enrol_from: int | None = RELIABLE_BATCH,
        random_state: int = 0,
    ) -> None:
        super().__init__(
            batch,
            protect,
            smooth=smooth,
            categorical=categorical,
            covariates=covariates,
            normal_scores=normal_scores,
            empirical_bayes=empirical_bayes,
            mean_only=mean_only,
            reference_batch=reference_batch,
            on_missing_batch=on_missing_batch,
            pool_below=pool_below,
            enrol_from=enrol_from,
            random_state=random_state,
        )
        self.gmm = gmm

    def _method(self) -> str:
        methods = {None: "opnested", "batch": "opnested+gmm", "protect": "opnested-gmm"}
        if self.gmm not in methods:
            raise Refusal(f"gmm is {self.gmm!r}; use None, 'batch' or 'protect'")
        return methods[self.gmm]
