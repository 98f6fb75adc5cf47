"""A fit in progress: what a method is given, and what it adds to."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import pandas as pd

from radlake.harmonize.bayes import Estimator
from radlake.harmonize.design import Term, require_separable
from radlake.harmonize.options import Harmonization
from radlake.harmonize.quantiles import NormalScores
from radlake.harmonize.rows import Floats, Rows

if TYPE_CHECKING:
    from radlake.harmonize.fitted import Step
    from radlake.harmonize.mixture import Split
    from radlake.harmonize.opnested import Search


@dataclass(frozen=True, eq=False)
class Training:
    """The training rows, and the steps that have been fitted to them so far.

    Attributes:
        variables: The batch variables to harmonize.
        features: The unharmonized values, without the features that are set aside. Cells may be missing.
        terms: The protected covariates.
        split: The mixture of the GMM variants.
        search: How OPNested chose its order.
    """

    settings: Harmonization
    seed: int
    variables: tuple[str, ...]
    features: Floats
    covariates: pd.DataFrame
    rows: Rows
    terms: tuple[Term, ...]
    steps: tuple[Step, ...] = ()
    split: Split | None = None
    search: Search | None = None

    @cached_property
    def values(self) -> Floats:
        """The features after the steps so far, which the next step learns from."""
        values = self.features
        for step in self.steps:
            values = step.apply(values, self.rows)
        return values

    @property
    def estimator(self) -> Estimator:
        """The ComBat variant that the settings ask for."""
        return Estimator(self.settings.empirical_bayes, self.settings.mean_only)

    def then(self, *steps: Step) -> Training:
        """Add fitted steps."""
        return replace(self, steps=(*self.steps, *steps))

    def on_normal_scores(self) -> Training:
        """Add the map of each feature to its pooled normal scores."""
        return self.then(NormalScores.fit(self.values, self.rows, seed=self.seed))

    def require_separable(self, *variables: str) -> None:
        """Refuse when these batch variables together determine a protected covariate."""
        require_separable(variables, self.rows, self.terms, self.covariates)
