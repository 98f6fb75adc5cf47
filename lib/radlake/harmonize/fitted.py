"""A fitted harmonization: frozen data that scores any rows."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Annotated, Self

import numpy as np
import pandas as pd
from pydantic import Discriminator, TypeAdapter

from radlake.errors import Refusal, listing
from radlake.harmonize.batch_quantiles import BatchQuantileMaps
from radlake.harmonize.batches import RELIABLE_BATCH, Batch, column
from radlake.harmonize.combat import Adjustment
from radlake.harmonize.covbat import CovarianceAdjustment
from radlake.harmonize.design import Term, design_matrix
from radlake.harmonize.mixture import GROUPS, Split
from radlake.harmonize.opnested import Search
from radlake.harmonize.options import GMM_GROUP
from radlake.harmonize.outside import OutsideStep
from radlake.harmonize.quantiles import NormalScores
from radlake.harmonize.rows import Codes, Floats, Rows
from radlake.harmonize.shrinkage import ShrunkenAdjustment
from radlake.harmonize.tables import feature_array, matched

Step = Annotated[
    Adjustment | CovarianceAdjustment | ShrunkenAdjustment | BatchQuantileMaps | NormalScores | OutsideStep,
    Discriminator("kind"),
]


@dataclass(frozen=True, eq=False)
class Fitted:
    """The estimates of one method. They name no row, though quantile maps hold some rows' own values.

    Attributes:
        label: The method, as `Harmonization.labels` spells it.
        features: The features that are harmonized, in the estimates' order.
        set_aside: The reason for each feature that is returned unchanged, and that no model should use.
        batches: The batch variables and their levels.
        terms: The protected covariates.
        split: The mixture of the GMM variants. Its group is a batch unless it is among the `terms`.
        steps: What is applied, in order.
        search: How OPNested chose its order.
    """

    label: str
    features: tuple[str, ...] = ()
    set_aside: dict[str, str] = field(default_factory=dict)
    batches: tuple[Batch, ...] = ()
    terms: tuple[Term, ...] = ()
    split: Split | None = None
    steps: tuple[Step, ...] = ()
    search: Search | None = None

    def apply(self, features: pd.DataFrame, covariates: pd.DataFrame) -> pd.DataFrame:
        """Return the same rows and columns, harmonized. No row's values depend on the other rows.

        Args:
            features: Columns that the fit set aside or never saw are returned unchanged. Normal scores break
                ties by the index label, so give a scan the same one wherever it is scored.
            covariates: The batch and protected variables, matched by index.

        Raises:
            Refusal: A row's batch is missing, or is not in the fit.
        """
        if not self.steps:
            return features
        table, positions = feature_array(features), self._positions(features)
        whole = np.array_equal(positions, np.arange(table.shape[1]))
        values = table if whole else table.take(positions, axis=1)
        rows = self.rows(values, matched(covariates, features.index))
        for step in self.steps:
            values = step.apply(values, rows)
        if whole:
            return pd.DataFrame(values, index=features.index, columns=features.columns)
        table[:, positions] = values
        return pd.DataFrame(table, index=features.index, columns=features.columns)

    def enrol(
        self, features: pd.DataFrame, covariates: pd.DataFrame, *, minimum: int = RELIABLE_BATCH
    ) -> Self:
        """Add the batch levels that these rows bring. The values of known levels do not change.

        Raises:
            Refusal: A new level has fewer than `minimum` rows.
        """
        if not self.steps:
            return self
        values = self._values(features)
        known = ~np.isnan(values).all(axis=1)
        values, covariates = values[known], matched(covariates, features.index)[known]
        wider = replace(
            self, batches=tuple(batch.enrol(covariates, minimum=minimum) for batch in self.batches)
        )
        if wider.batches == self.batches:
            return self
        rows = wider.rows(values, covariates)
        steps = []
        for step in self.steps:
            steps.append(step.enrol(values, rows))
            values = steps[-1].apply(values, rows)
        return replace(wider, steps=tuple(steps))

    def admitting(self, covariates: pd.DataFrame) -> Self:
        """Let `shrinkage` score a test fold whose rare levels were absent from the training folds.

        Such a level is not moved, which is what a random effect without data predicts. Nothing is learned
        from the rows. Other methods cannot do this, and are returned as they are.
        """
        if not self.steps or not isinstance(last := self.steps[-1], ShrunkenAdjustment):
            return self
        batches = tuple(batch.enrol(covariates, minimum=1) for batch in self.batches)
        if batches == self.batches:
            return self
        wider = last.widened({batch.variable: batch.levels for batch in batches})
        return replace(self, batches=batches, steps=(*self.steps[:-1], wider))

    def rows(self, values: Floats, covariates: pd.DataFrame) -> Rows:
        """Describe rows for the steps, given their unharmonized `features` and matched covariates."""
        codes = {batch.variable: batch.codes(covariates) for batch in self.batches}
        levels = {batch.variable: batch.levels for batch in self.batches}
        if self.split is not None:
            codes[GMM_GROUP], levels[GMM_GROUP] = self.split.assign(values), GROUPS
            covariates = covariates.assign(**{GMM_GROUP: np.array(GROUPS)[codes[GMM_GROUP]]})
        return Rows(covariates.index, design_matrix(self.terms, covariates), codes, levels)

    def needs(self, features: Iterable[str]) -> list[str]:
        """Name the unharmonized features that the harmonized values of these depend on."""
        needed = dict.fromkeys(features)
        if not needed.keys().isdisjoint(self.features):
            mixes = any(isinstance(step, CovarianceAdjustment | OutsideStep) for step in self.steps)
            needed |= dict.fromkeys(self.features if mixes else filter(None, [self.gmm_feature]))
        return list(needed)

    @property
    def gmm_feature(self) -> str | None:
        """The feature whose mixture groups the rows."""
        return None if self.split is None else self.features[self.split.feature]

    def gmm_groups(self, features: pd.DataFrame) -> pd.Series | None:
        """Return each unharmonized row's group, `lower` or `upper`; None for a method without a mixture."""
        if self.split is None:
            return None
        groups = np.array(GROUPS, dtype=object)[self.split.assign(self._values(features))]
        return pd.Series(groups, index=features.index, name=GMM_GROUP)

    def uncovered_rows(self, covariates: pd.DataFrame) -> int:
        """Count the rows with a protected level that the fit never saw, or a missing protected number."""
        marks = [
            term.uncovered(column(covariates, term.name)) for term in self.terms if term.name != GMM_GROUP
        ]
        return int(np.any(marks, axis=0).sum())

    def warnings(self) -> list[str]:
        """Name the batches too small for the method to be reliable, and say if the search was greedy."""
        shrunken = any(isinstance(step, ShrunkenAdjustment) for step in self.steps)
        notes = [] if shrunken else [note for batch in self.batches for note in batch.warnings()]
        if self.search is not None and self.search.greedy:
            notes.append(f"the order of {len(self.search.order)} batch variables was searched greedily")
        return notes

    def to_json(self) -> str:
        """Write the estimates; numbers survive exactly."""
        return _adapter().dump_json(self).decode()

    @staticmethod
    def from_json(text: str) -> "Fitted":
        """Read what `to_json` wrote."""
        return _adapter().validate_json(text)

    def _values(self, features: pd.DataFrame) -> Floats:
        return feature_array(features).take(self._positions(features), axis=1)

    def _positions(self, features: pd.DataFrame) -> Codes:
        if tuple(features.columns.tolist()) == self.features:
            return np.arange(len(self.features))
        position = {str(name): place for place, name in enumerate(features.columns.tolist())}
        try:
            return np.array([position[name] for name in self.features], dtype=np.intp)
        except KeyError:
            absent = listing(name for name in self.features if name not in position)
            raise Refusal(f"the features lack {absent}, which the fit was made with; supply them") from None


@cache
def _adapter() -> TypeAdapter[Fitted]:
    return TypeAdapter(Fitted)
