"""Batch variables: their levels as text, and the rules for missing and rare ones.

- **A small batch.** `shrinkage` takes it, and in cross-validation leaves a level unmoved that the training
  folds lack. The other methods warn under 10 scans and need 3: they refuse the batch's scans, or in Python
  and in a training fold the whole fit. `pool_below` avoids that.
- **A batch that the fit never saw.** Its scans get no harmonized rows, and are refused by name until it is
  enrolled.
- **A continuous batch variable: fractions, and over five values.** Stops the run. Declare `groups` under
  `variables`.
- **A batch that determines a protected covariate.** That fit is refused, with the cross-tabulation.
- **One batch variable that determines another, or goes with an outcome.** The run says so; `associations` has
  the tests.
- **A protected outcome, or a variable of the same origin.** Stops the run, unless the experiment has
  `protocol: as-published`.
- **A missing protected category.** It is a level of its own.
- **A protected level that the fit never saw, or a missing protected number.** The row gets the average
  covariate effect.
- **A missing value.** It stays missing, and the feature is harmonized from its other values.
- **A feature that is constant, constant within each batch or in the reference batch, or has under 3 values.**
  It is *set aside*: returned unchanged, listed in `set_aside_features`, and kept out of that method's models.
- **A feature with under 3 values in some batch.** The ComBat and quantile methods set it aside. `shrinkage`
  fits it; if a batch had no value at all, that batch's later values become missing.
- **A feature that is constant in some batches only.** ComBat takes the pooled variance there, as neuroCombat
  does.
- **One feature alone.** ComBat does without empirical Bayes, where neuroCombat gives NaN.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from radlake.errors import Refusal, listing, suggestion
from radlake.harmonize.options import Harmonization
from radlake.harmonize.registry import SMALLEST_BATCH as SMALLEST_BATCH
from radlake.harmonize.rows import Codes

RELIABLE_BATCH = 10
"""A smaller batch draws a warning, and cannot be enrolled."""

MOST_FRACTIONAL_LEVELS = 5
"""A column with fractions and more values than this is a continuous setting."""

UNKNOWN = "unknown"
POOL = "other"
BEFORE_POOLING = " before pooling"
"""Suffix of the column in which `prepare_batches` keeps the levels that it pooled."""

Labels = NDArray[np.object_]


def _text(value: Any) -> str:
    return str(int(value)) if isinstance(value, float | np.floating) and value.is_integer() else str(value)


def labels_of(values: pd.Series) -> Labels:
    """Return levels as text, and "" where missing. The numbers 1 and 1.0 are one level."""
    codes, distinct = pd.factorize(values.to_numpy())
    labels: Labels = np.array([*map(_text, distinct), ""], dtype=object)[codes]
    return labels


def column(covariates: pd.DataFrame, name: str) -> pd.Series:
    """Return a batch or protected variable, or refuse with the nearest name."""
    if name not in covariates.columns:
        raise Refusal(
            f"there is no column '{name}' to harmonize with; {suggestion(name, covariates.columns)}"
        )
    return covariates[name]


def require_groups(values: pd.Series) -> None:
    """Refuse a continuous setting, such as slice thickness, as a batch variable."""
    if values.dtype.kind != "f":
        return
    distinct = values.dropna().unique()
    if len(distinct) > MOST_FRACTIONAL_LEVELS and (distinct % 1).any():
        raise Refusal(
            f"{values.name} is continuous ({len(distinct)} values from {distinct.min():g} to "
            f"{distinct.max():g}), so it cannot be a batch variable; declare groups for it under `variables`"
        )


def _complete(labels: Labels, variable: str, covariates: pd.DataFrame, *, as_unknown: bool) -> Labels:
    missing = labels == ""
    if not missing.any():
        return labels
    if as_unknown:
        return np.where(missing, UNKNOWN, labels)
    rows = covariates[missing]
    named = {"centre", "subject"} <= set(rows.columns)
    names = (rows["centre"] + "/" + rows["subject"]).unique() if named else rows.index
    raise Refusal(
        f"{variable} is missing for {listing(names)}; supply it, or set harmonization.on_missing_batch to "
        "`exclude` or `pool`"
    )


def _rare_levels(sizes: Mapping[str, int], pool_below: int) -> list[str]:
    """Pick the levels to pool. A pool too small to fit takes in the next smallest level."""
    rare: list[str] = []
    pooled = sizes.get(POOL, 0)
    for level in sorted(set(sizes) - {POOL}, key=lambda level: (sizes[level], level)):
        if sizes[level] < pool_below or (pool_below and 0 < pooled < SMALLEST_BATCH):
            rare.append(level)
            pooled += sizes[level]
    return rare


def _pool(labels: Labels, pool_below: int) -> Labels:
    rare = _rare_levels(Counter(labels), pool_below) if pool_below else []
    return np.where(np.isin(labels, rare), POOL, labels) if rare else labels


def prepare_batches(settings: Harmonization, covariates: pd.DataFrame) -> pd.DataFrame:
    """Apply `on_missing_batch` and `pool_below` to a whole cohort, before it is split into folds.

    Returns:
        The covariates without excluded rows, with each batch variable as text.
    """
    for variable in settings.batch:
        require_groups(column(covariates, variable))
    if settings.on_missing_batch == "exclude":
        known = [labels_of(covariates[variable]) != "" for variable in settings.batch]
        covariates = covariates[np.all(known, axis=0)]
    columns = {}
    for variable in settings.batch:
        labels = labels_of(covariates[variable])
        labels = _complete(labels, variable, covariates, as_unknown=settings.on_missing_batch == "pool")
        columns[variable] = _pool(labels, settings.pool_below)
        if settings.pool_below and variable + BEFORE_POOLING not in covariates:
            columns[variable + BEFORE_POOLING] = labels
    return covariates.assign(**columns)


def without_small_levels(levels: pd.DataFrame, smallest: int) -> pd.Index:
    """Drop rows until every level of every column has `smallest` of them. Missing cells count as no level."""
    while True:
        small = np.any([values.map(values.value_counts()) < smallest for _, values in levels.items()], axis=0)
        if not small.any():
            return levels.index
        levels = levels[~small]


@dataclass(frozen=True)
class Batch:
    """One batch variable as a fit saw it.

    Attributes:
        levels: The levels that have estimates, in the estimates' order.
        sizes: The number of rows that each level was learned from.
        pooled: The rare levels that are scored as `other`.
        missing_is_unknown: Whether a missing value is the level `unknown`; otherwise it is refused.
    """

    variable: str
    levels: tuple[str, ...]
    sizes: tuple[int, ...]
    pooled: tuple[str, ...]
    missing_is_unknown: bool

    @classmethod
    def fit(cls, variable: str, settings: Harmonization, covariates: pd.DataFrame, smallest: int) -> Self:
        """Learn the levels, refusing one with fewer rows than `smallest`."""
        values = column(covariates, variable)
        require_groups(values)
        as_unknown = settings.on_missing_batch == "pool"
        given = _complete(labels_of(values), variable, covariates, as_unknown=as_unknown)
        labels = _pool(given, settings.pool_below)
        sizes = dict(sorted(Counter(labels).items()))
        if tiny := [f"'{level}' ({size})" for level, size in sizes.items() if size < smallest]:
            raise Refusal(
                f"{variable} {listing(tiny)} has fewer than {smallest} training rows; use `shrinkage`, merge "
                "levels under `variables`, or pool rare ones with harmonization.pool_below"
            )
        before = covariates.get(variable + BEFORE_POOLING)
        members = (given if before is None else before.to_numpy())[labels == POOL]
        return cls(variable, tuple(sizes), tuple(sizes.values()), tuple(sorted(set(members))), as_unknown)

    def labels(self, covariates: pd.DataFrame) -> Labels:
        """Return the level that each row is scored as, which may be one that the fit has not seen."""
        labels = labels_of(column(covariates, self.variable))
        labels = _complete(labels, self.variable, covariates, as_unknown=self.missing_is_unknown)
        if self.variable + BEFORE_POOLING in covariates.columns:
            before = covariates[self.variable + BEFORE_POOLING].to_numpy()
            labels = np.where([level in self.levels for level in before], before, labels)
        return np.where(np.isin(labels, self.pooled), POOL, labels) if self.pooled else labels

    def codes(self, covariates: pd.DataFrame) -> Codes:
        """Return each row's position in `levels`, refusing an unseen level."""
        labels = self.labels(covariates)
        if unseen := sorted(set(labels) - set(self.levels)):
            raise Refusal(self.explain_unseen(unseen))
        position = {level: code for code, level in enumerate(self.levels)}
        return np.array([position[label] for label in labels], dtype=np.intp)

    def explain_unseen(self, unseen: Sequence[str]) -> str:
        """Say why rows of these levels cannot be harmonized."""
        return (
            f"{self.variable} {listing(map(repr, unseen))} is not in the fit, which knows "
            f"{listing(self.levels)}; enrol it from at least {RELIABLE_BATCH} scans (`radlake enrol`)"
        )

    def enrol(self, covariates: pd.DataFrame, *, minimum: int) -> Self:
        """Add the unseen levels of these rows."""
        sizes = Counter(self.labels(covariates))
        new = sorted(set(sizes) - set(self.levels))
        if few := [f"'{level}' ({sizes[level]})" for level in new if sizes[level] < minimum]:
            raise Refusal(
                f"{self.variable} {listing(few)} has too few scans to enrol; deliver at least {minimum}"
            )
        return replace(
            self, levels=(*self.levels, *new), sizes=(*self.sizes, *(sizes[level] for level in new))
        )

    def warnings(self) -> list[str]:
        """Name the levels whose estimates rest on few rows."""
        return [
            f"{self.variable} '{level}' has only {size} training rows; estimates from fewer than "
            f"{RELIABLE_BATCH} are unreliable"
            for level, size in zip(self.levels, self.sizes, strict=True)
            if size < RELIABLE_BATCH
        ]
