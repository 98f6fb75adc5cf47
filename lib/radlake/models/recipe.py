"""A fitted pipeline as frozen data. Folds and new patients are scored by this same code.

Scoring imports neither Spark nor scikit-learn.
"""

from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import numpy as np
import pandas as pd
from pydantic import TypeAdapter

from radlake.errors import Refusal, listing
from radlake.harmonize.components import standardised
from radlake.harmonize.design import Term, design_matrix
from radlake.harmonize.fitted import Fitted
from radlake.harmonize.options import GMM_GROUP
from radlake.harmonize.tables import feature_array, matched
from radlake.keys import NONE
from radlake.models.arrays import Floats
from radlake.models.predictors import Model, StoredFloats, StoredInts


@dataclass(frozen=True)
class Block:
    """The features of one sequence, phase and region.

    Attributes:
        prefix: Empty unless blocks are combined; then `sequence/phase/region/`, which starts the name of
            each of its features, and of a batch variable that is given for this block alone.
        features: Column names, with the prefix.
    """

    sequence: str
    phase: str
    region: str
    prefix: str
    features: tuple[str, ...] = ()
    harmonization: Fitted = Fitted(NONE)  # noqa: RUF009

    def table(self, features: pd.DataFrame) -> pd.DataFrame:
        """Pick this block's columns."""
        if tuple(features.columns.tolist()) == self.features:
            return features
        if absent := [name for name in self.features if name not in features.columns]:
            raise Refusal(f"the features lack {listing(absent)}, which the model reads; supply them")
        return features[list(self.features)]

    def covariates(self, covariates: pd.DataFrame) -> pd.DataFrame:
        """Let this block's own batch variables take the place of the shared ones."""
        if not self.prefix:
            return covariates
        own = [name for name in covariates.columns if name.startswith(self.prefix)]
        return covariates.assign(**{name.removeprefix(self.prefix): covariates[name] for name in own})


def admitting(blocks: tuple[Block, ...], covariates: pd.DataFrame) -> tuple[Block, ...]:
    """Prepare blocks for a test fold, as `Fitted.admitting` does."""
    return tuple(
        replace(b, harmonization=b.harmonization.admitting(b.covariates(covariates))) for b in blocks
    )


def harmonized(blocks: tuple[Block, ...], features: pd.DataFrame, covariates: pd.DataFrame) -> Floats:
    """Harmonize each block, and return their columns side by side."""
    tables = [
        block.harmonization.apply(block.table(features), block.covariates(covariates)) for block in blocks
    ]
    return np.hstack([np.empty((len(features), 0)), *map(feature_array, tables)])


@dataclass(frozen=True)
class Reduction:
    """Picks features, standardises them, and may project them on principal axes.

    Attributes:
        columns: Positions among the blocks' features.
        means: Their training means, which also stand in for missing values.
        scales: Their training standard deviations.
        axes: Columns by components; None without PCA.
    """

    columns: StoredInts
    means: StoredFloats
    scales: StoredFloats
    axes: StoredFloats | None = None

    def apply(self, values: Floats) -> Floats:
        """Return rows by predictors."""
        standard = standardised(values, self.columns, self.means, self.scales)
        return standard if self.axes is None else standard @ self.axes


@dataclass(frozen=True)
class Transform:
    """Everything between raw features and a model's predictors.

    Attributes:
        clinical: The clinical variables that follow the features. A blank or an unseen level counts as
            the training average.
    """

    blocks: tuple[Block, ...]
    reduction: Reduction
    clinical: tuple[Term, ...]

    def apply(self, features: pd.DataFrame, covariates: pd.DataFrame) -> Floats:
        """Return rows by predictors, for tables with the same index."""
        return self.predictors(harmonized(self.blocks, features, covariates), covariates)

    def predictors(self, values: Floats, covariates: pd.DataFrame) -> Floats:
        """Do the same from features that are harmonized already."""
        reduced = self.reduction.apply(values)
        return np.hstack([reduced, design_matrix(self.clinical, covariates)]) if self.clinical else reduced

    def enrol(self, features: pd.DataFrame, covariates: pd.DataFrame, **options: int) -> Self:
        """Add the batch levels of these unlabelled scans; the scores of known levels do not change.

        The options are those of `Fitted.enrol`.
        """
        fits = [
            b.harmonization.enrol(b.table(features), b.covariates(covariates), **options) for b in self.blocks
        ]
        blocks = (replace(block, harmonization=fit) for block, fit in zip(self.blocks, fits, strict=True))
        return replace(self, blocks=tuple(blocks))

    def kept_features(self) -> list[str]:
        """Name the features that the reduction keeps."""
        names = [name for block in self.blocks for name in block.features]
        return [names[column] for column in self.reduction.columns.tolist()]

    def predictor_names(self) -> list[str]:
        """Name the columns that `apply` returns."""
        axes = self.reduction.axes
        names = self.kept_features() if axes is None else [f"PC{i + 1}" for i in range(axes.shape[1])]
        for term in self.clinical:
            number = [term.name] * len(term.means)
            names += number if term.levels is None else [f"{term.name}={level}" for level in term.levels[1:]]
        return names


@dataclass(frozen=True)
class Baseline:
    """What a model keeps of its training rows' outcomes. All but `shares` concern survival.

    Attributes:
        shares: Of each class.
        median_risk: The cut-off between the risk groups.
        days: The horizons and a round grid. The times of single events are not kept.
        log_hazards: The log cumulative hazard by each of those days, at a risk of zero.
        horizons: The days for which `predict` gives survival probabilities.
        typical_day: The day at which curves are drawn if there is no horizon.
    """

    shares: tuple[float, ...]
    median_risk: float | None = None
    days: tuple[float, ...] = ()
    log_hazards: tuple[float, ...] = ()
    horizons: tuple[float, ...] = ()
    typical_day: float | None = None

    def survival(self, risks: Floats, days: tuple[float, ...]) -> Floats:
        """Return rows by some of `days`: the probability of having had no event."""
        logs = np.array([self.log_hazards[self.days.index(day)] for day in days])
        with np.errstate(over="ignore"):
            return np.asarray(np.exp(-np.exp(risks[:, None] + logs)))


@dataclass(frozen=True)
class Recipe:
    """A model with everything that was learned on the way to it.

    The view `models` holds each as JSON, for `Recipe.from_json`. `variables()` names the batch, protected and
    clinical columns that it needs. `predict(features, covariates)` takes unharmonized values indexed by
    `scan_id`; in a combined model their names start with `sequence/phase/region/`.

    Attributes:
        outputs: `risk` for survival; otherwise the classes.
        baseline: None in a model from release 0.2.0.

    Examples:
        >>> import radlake
        >>> [row] = radlake.open_lake("study.yaml").rows("SELECT recipe FROM models")
        >>> Recipe.from_json(row["recipe"]).outputs
        ('risk',)
    """

    transform: Transform
    model: Model
    outputs: tuple[str, ...]
    baseline: Baseline | None = None

    @property
    def horizons(self) -> tuple[float, ...]:
        """The days for which it gives survival probabilities."""
        return self.baseline.horizons if self.baseline else ()

    def variables(self) -> list[str]:
        """Name the covariates that `predict` needs: batch, protected and clinical variables."""
        names = [term.name for term in self.transform.clinical]
        for block in self.transform.blocks:
            fit = block.harmonization
            names += [batch.variable for batch in fit.batches]
            names += [term.name for term in fit.terms if term.name != GMM_GROUP]
        return list(dict.fromkeys(names))

    def predict(self, features: pd.DataFrame, covariates: pd.DataFrame) -> pd.DataFrame:
        """Score scans. No row's result depends on the other rows.

        Args:
            features: Unharmonized features of the cell's normalization and discretization, by scan_id.
            covariates: The `variables`, matched by index.

        Returns:
            A column for each of `outputs`: the log hazard (higher means an earlier event), or each class's
            probability.

        Raises:
            Refusal: A feature or variable is absent, or a batch has not been enrolled.
        """
        x = self.transform.apply(features, matched(covariates, features.index))
        return pd.DataFrame(self.model.predict(x), index=features.index, columns=list(self.outputs))

    def enrol(self, features: pd.DataFrame, covariates: pd.DataFrame) -> Self:
        """Return a recipe that also scores the new batch levels among these scans."""
        return replace(self, transform=self.transform.enrol(features, matched(covariates, features.index)))

    def to_json(self) -> str:
        """Write the recipe; numbers survive exactly."""
        return _adapter().dump_json(self).decode()

    @staticmethod
    def from_json(text: str) -> "Recipe":
        """Read what `to_json` wrote."""
        return _adapter().validate_json(text)


@cache
def _adapter() -> TypeAdapter[Recipe]:
    return TypeAdapter(Recipe)
