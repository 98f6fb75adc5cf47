"""Tests for batch effects: the k-sample Anderson–Darling test (Scholz and Stephens 1987) of every feature.

The midrank statistic and its p-value are those of `scipy.stats.anderson_ksamp`. Each feature is sorted once
for all batch variables, and the statistic takes one pass whatever the number of levels.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from radlake.harmonize.batches import column, labels_of
from radlake.harmonize.design import residuals
from radlake.harmonize.rows import Codes, Floats, missing_patterns
from radlake.jit import kernel

SIGNIFICANCE = 0.05
FEWEST_ROWS = 4

# Table 2 of Scholz and Stephens: the critical value at each significance is b0 + b1/√m + b2/m.
_SIGNIFICANCES = np.array([0.25, 0.1, 0.05, 0.025, 0.01, 0.005, 0.001])
_B0 = np.array([0.675, 1.281, 1.645, 1.96, 2.326, 2.573, 3.085])
_B1 = np.array([-0.245, 0.25, 0.678, 1.149, 1.822, 2.364, 3.615])
_B2 = np.array([-0.105, -0.305, -0.362, -0.391, -0.396, -0.345, -0.154])


@kernel
def _tie_blocks(values: Floats, order: Codes, ends: Codes, weights: Floats, middles: Floats) -> int:
    """Fill in the end, weight and middle rank of each run of equal values, and count the runs."""
    size, blocks, start = len(order), 0, 0
    for position in range(1, size + 1):
        if position == size or values[order[position]] != values[order[start]]:
            length = position - start
            middle = start + length / 2
            ends[blocks], middles[blocks] = position, middle
            weights[blocks] = length / (middle * (size - middle) - size * length / 4)
            blocks, start = blocks + 1, position
    return blocks


@kernel
def _statistics(values: Floats, order: Codes, codes: Codes, inverse_sizes: Floats) -> Floats:
    """Return variables × features, from features × rows and the codes as variables × rows.

    `squares` is Σ M²/n over the levels, where M counts a level's rows so far. Tied rows enter as two halves.
    """
    size = values.shape[1]
    statistics = np.zeros((len(codes), len(values)))
    ends, weights, middles = np.empty(size, np.intp), np.empty(size), np.empty(size)
    counts = np.empty(inverse_sizes.shape[1])
    for feature in range(len(values)):
        ranked = order[feature]
        blocks = _tie_blocks(values[feature], ranked, ends, weights, middles)
        for variable in range(len(codes) if blocks > 1 else 0):
            levels, inverse = codes[variable], inverse_sizes[variable]
            counts[:] = 0.0
            total, squares, start = 0.0, 0.0, 0
            for block in range(blocks):
                if ends[block] == start + 1:
                    level = levels[ranked[start]]
                    halfway = squares + (counts[level] + 0.25) * inverse[level]
                    squares += (2 * counts[level] + 1) * inverse[level]
                    counts[level] += 1
                else:
                    halfway = squares + _add_halves(ranked[start : ends[block]], levels, counts, inverse)
                    squares = halfway + _add_halves(ranked[start : ends[block]], levels, counts, inverse)
                total += weights[block] * (size * halfway - middles[block] ** 2)
                start = ends[block]
            statistics[variable, feature] = total * (size - 1) / size
    return statistics


@kernel
def _add_halves(rows: Codes, levels: Codes, counts: Floats, inverse_sizes: Floats) -> float:
    added = 0.0
    for row in rows:
        added += (counts[levels[row]] + 0.25) * inverse_sizes[levels[row]]
        counts[levels[row]] += 0.5
    return added


@kernel
def _ranks(values: Floats, order: Codes, rng: np.random.Generator) -> Floats:
    """Rank features × rows from −0.5 to 0.5, given the order that sorts each feature with NaN last."""
    ranks = np.full(values.shape, np.nan)
    size = values.shape[1]
    ends, weights, middles = np.empty(size, np.intp), np.empty(size), np.empty(size)
    for feature in range(len(values)):
        ranked = order[feature, : size - np.isnan(values[feature]).sum()]
        blocks, start = _tie_blocks(values[feature], ranked, ends, weights, middles), 0
        for end in ends[: blocks if blocks > 1 else 0]:
            for place in range(start, end):
                share = rng.random() if end > start + 1 else 0.5
                ranks[feature, ranked[place]] = (start + share * (end - start)) / len(ranked) - 0.5
            start = end
    return ranks


def _null_spread(sizes: Codes) -> float:
    """Return the statistic's standard deviation when all levels share one distribution."""
    n, k = float(sizes.sum()), len(sizes)
    inverse_total = (1 / sizes).sum()
    tails = np.cumsum(1 / np.arange(n - 1, 1, -1))
    h, g = tails[-1] + 1, (tails / np.arange(2, n)).sum()
    a = (4 * g - 6) * (k - 1) + (10 - 6 * g) * inverse_total
    b = (2 * g - 4) * k**2 + 8 * h * k + (2 * g - 14 * h - 4) * inverse_total - 8 * h + 4 * g - 6
    c = (6 * h + 2 * g - 2) * k**2 + (4 * h - 4 * g + 6) * k + (2 * h - 6) * inverse_total + 4 * h
    d = (2 * h + 6) * k**2 - 4 * h * k
    return float(np.sqrt((((a * n + b) * n + c) * n + d) / ((n - 1) * (n - 2) * (n - 3))))


def _critical_value(sizes: Codes) -> float:
    """Return the statistic at which the quadratic fit of log p to the tabulated values reaches 0.05."""
    m = len(sizes) - 1
    if m < 1 or sizes.sum() < max(FEWEST_ROWS, m + 2):
        return np.inf
    tabulated = _B0 + _B1 / np.sqrt(m) + _B2 / m
    a, b, c = np.polyfit(tabulated, np.log(_SIGNIFICANCES / SIGNIFICANCE), 2)
    return float(m + _null_spread(sizes) * 2 * c / (np.sqrt(b * b - 4 * a * c) - b))


class AndersonDarling:
    """The tests of some batch variables, ready for any feature array over the same rows.

    Args:
        batches: For each variable, the rows' levels.
    """

    def __init__(self, batches: Sequence[NDArray[np.generic]]) -> None:
        self._codes = np.array([np.unique(levels, return_inverse=True)[1] for levels in batches])
        sizes = [np.bincount(codes) for codes in self._codes]
        self._critical = np.array([[_critical_value(counts)] for counts in sizes])
        self._inverse_sizes = np.zeros((len(sizes), max(map(len, sizes))))
        for inverse, counts in zip(self._inverse_sizes, sizes, strict=True):
            inverse[: len(counts)] = 1 / counts

    @property
    def possible(self) -> NDArray[np.bool_]:
        """For each batch variable, whether it has the levels and rows for a test."""
        return np.asarray(np.isfinite(self._critical[:, 0]))

    def affected(self, values: Floats) -> NDArray[np.bool_]:
        """Return variables × features: whether p < 0.05. Missing cells are left out of their test."""
        by_feature = np.ascontiguousarray(values.T)
        statistics = _statistics(by_feature, by_feature.argsort(), self._codes, self._inverse_sizes)
        significant = statistics > self._critical
        for known, own in missing_patterns(values, np.flatnonzero(np.isnan(by_feature).any(axis=1))):
            tests = AndersonDarling(list(self._codes[:, known]))
            significant[:, own] = tests.affected(values[:, own][known])
        return np.asarray(significant)


def affected(features: pd.DataFrame, batch: pd.Series) -> pd.Series:
    """Say for each feature whether its distribution differs between batches (Anderson–Darling p < 0.05).

    Rows are matched by index. Those without a batch are left out, and a constant feature is not affected.
    """
    labels = labels_of(batch if batch.index.equals(features.index) else batch.reindex(features.index))
    known = labels != ""
    values = features.to_numpy(dtype=np.float64, na_value=np.nan)[known]
    return pd.Series(AndersonDarling([labels[known]]).affected(values)[0], index=features.columns)


def residual_ranks(values: Floats, design: Floats, *, seed: int) -> Floats:
    """Return what a fit on the protected covariates leaves of each feature's ranks.

    Ranks make the result the same in any units, so harmonized and unharmonized features can be compared. Ties
    are broken at random. Otherwise the fit would order tied rows by their covariates, and a centre with
    older patients would seem to have a batch effect. Missing cells and constant features become NaN.
    """
    by_feature = np.ascontiguousarray(values.T)
    ranks = _ranks(by_feature, by_feature.argsort(), np.random.default_rng(seed)).T
    missing = np.isnan(ranks)
    ranks[missing] = 0.0
    left = residuals(ranks, np.column_stack([np.ones(len(ranks)), design]))
    left[missing] = np.nan
    return left


def unaffected_features(features: pd.DataFrame, covariates: pd.DataFrame, batch: Sequence[str]) -> list[str]:
    """Return the features that Horng et al.'s DROP step keeps: those that no batch variable affects."""
    dropped = np.any([affected(features, column(covariates, variable)) for variable in batch], axis=0)
    return list(features.columns[~dropped])
