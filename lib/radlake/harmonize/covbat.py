"""CovBat (Chen et al. 2022): ComBat, then the same for the principal components of its residuals."""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from radlake.harmonize.bayes import Estimator
from radlake.harmonize.combat import Adjustment, ComBatModel, combat_method
from radlake.harmonize.components import principal_axes
from radlake.harmonize.rows import Floats, Rows
from radlake.harmonize.training import Training

EXPLAINED_VARIANCE = 0.95


def _unprotected(rows: Rows) -> Rows:
    return replace(rows, design=rows.design[:, :0])


@dataclass(frozen=True, eq=False)
class CovarianceAdjustment:
    """CovBat's estimates.

    Attributes:
        features: ComBat of the features.
        centre: The mean of each feature's harmonized residual.
        spread: Its standard deviation.
        axes: Features × the fewest components that exceed 95% of the variance.
        components: ComBat of the components' scores, without empirical Bayes.
    """

    features: Adjustment
    centre: Floats
    spread: Floats
    axes: Floats
    components: Adjustment
    kind: Literal["covbat"] = "covbat"

    @classmethod
    def fit(
        cls, variable: str, values: Floats, rows: Rows, estimator: Estimator, reference: dict[str, str]
    ) -> Self:
        """Estimate both adjustments from a feature array."""
        features = ComBatModel([variable], rows, estimator, reference).fit(values)
        residual = features.apply(values, rows) - features.expected(rows)
        centre = np.nanmean(residual, axis=0)
        spread = np.where(features.sigma > 0, np.nanstd(residual, axis=0), 0.0)
        standardised = _standardise(residual, centre, spread)
        shares, axes = principal_axes(standardised)
        axes = axes[:, : np.searchsorted(np.cumsum(shares), EXPLAINED_VARIANCE, side="right") + 1]
        model = ComBatModel([variable], _unprotected(rows), Estimator(empirical_bayes="none"), reference)
        return cls(features, centre, spread, axes, model.fit(standardised @ axes))

    def _scores(self, adjusted: Floats, rows: Rows) -> Floats:
        return _standardise(adjusted - self.features.expected(rows), self.centre, self.spread) @ self.axes

    def apply(self, values: Floats, rows: Rows) -> Floats:
        """Remove the batch effects. A missing cell stays missing, and counts as average in the components."""
        adjusted = self.features.apply(values, rows)
        scores = self._scores(adjusted, rows)
        return (
            adjusted
            + (self.components.apply(scores, _unprotected(rows)) - scores) @ self.axes.T * self.spread
        )

    def enrol(self, values: Floats, rows: Rows) -> Self:
        """Estimate the rows' new levels on the stored axes."""
        features = self.features.enrol(values, rows)
        scores = self._scores(features.apply(values, rows), rows)
        return replace(self, features=features, components=self.components.enrol(scores, _unprotected(rows)))


def _standardise(residual: Floats, centre: Floats, spread: Floats) -> Floats:
    known = np.isfinite(residual) & (spread > 0)
    return np.divide(residual - centre, spread, out=np.zeros_like(residual), where=known)


def _fit(training: Training) -> Training:
    (variable,), reference = training.variables, training.settings.reference_batch
    training.require_separable(variable)
    return training.then(
        CovarianceAdjustment.fit(variable, training.values, training.rows, training.estimator, reference)
    )


COVBAT = combat_method(
    _fit,
    "CovBat",
    "Chen AA, Beer JC, Tustison NJ, et al. Mitigating site effects in covariance for machine learning in "
    "neuroimaging data. Hum Brain Mapp 2022;43:1179-1195.",
)
