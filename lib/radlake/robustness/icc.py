"""Intraclass correlations with 95% intervals, for many features at once.

ICC(1,1) and ICC(2,1) are those of McGraw and Wong (1996), Psychological Methods 1:30, within centres: each
centre's mean is removed and costs a degree of freedom, so that differences between centres do not count as
repeatable.

The intervals assume normal values whose repeats vary equally in everyone. On such synthetic data their
coverage is 93 to 97%. Otherwise they are too narrow: with 100 people, 20 repeats and an ICC of 0.8, coverage
was 84% when people's errors had log-normal SDs, and 73% when their values were log-normal (σ = 0.5 in both).
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from radlake.imaging.field import Array, Floats

FEWEST_PEOPLE = 5
"""At one centre. Each further centre needs one more."""
ROUNDING = 1e-9
"""A feature that varies by less than this share of its size is constant."""

TOO_FEW = (
    f"too few people have it in every repeat: it takes {FEWEST_PEOPLE}, and one more for each further centre"
)
CONSTANT = "the feature is constant within every centre"


@dataclass(frozen=True)
class Iccs:
    """One entry for each feature; the numbers are NaN where there is a reason."""

    icc: Floats
    ci_low: Floats
    ci_high: Floats
    n_people: Array
    reason: NDArray[Any]


def one_way(means: Floats, sds: Floats, counts: Array, centres: Array) -> Iccs:
    """Return ICC(1,1), for repeats that have no order, from each person's summary of them.

    Args:
        means: People by features; NaN leaves a person out for that feature.
        sds: Likewise, dividing by one less than the count.
        counts: How many repeats each person has. They may differ (Donner 1986).
        centres: Each person's centre.
    """
    known = np.isfinite(means) & np.isfinite(sds)
    weights = known * np.asarray(counts, np.float64)[:, None]
    between = _Between(means, weights, centres)
    with np.errstate(all="ignore"):
        df_within = (weights - known).sum(axis=0)
        within = ((weights - 1) * sds**2).sum(axis=0, where=known) / df_within
        k = between.effective_weight / between.df
        quantiles = 1.0, *_f_quantiles(between.df, df_within)
        bounds = [(between.square - f * within) / (between.square + (k - 1) * f * within) for f in quantiles]
    return between.finished(bounds, within)


def two_way(values: Floats, centres: Array) -> Iccs:
    """Return ICC(2,1): absolute agreement, so that a reader's or scanner's steady offset counts against it.

    Args:
        values: People by repeats by features. A NaN leaves the person out for that feature.
        centres: Each person's centre.
    """
    known, k = np.asarray(np.isfinite(values).all(axis=1)), values.shape[1]
    values = np.where(known[:, None], values, 0.0)
    means, n = values.mean(axis=1), known.sum(axis=0)
    between = _Between(means, k * known.astype(np.float64), centres)
    with np.errstate(all="ignore"):
        deviations = values - means[:, None]
        offsets = deviations.sum(axis=0) / n
        raters, df_error = n * (offsets**2).sum(axis=0) / (k - 1), (n - 1) * (k - 1)
        error = ((deviations - offsets) ** 2).sum(axis=1).sum(axis=0, where=known) / df_error
        rest = (k * raters + (k * n - k - n) * error) / n
        icc = (between.square - error) / (between.square + rest)
        # Satterthwaite's degrees of freedom. Where repeats agree exactly, any number gives the same interval.
        a, b = k * icc * raters, (n * (1 - icc) + k * icc * (n - 1)) * error
        df = np.nan_to_num((a + b) ** 2 / (a**2 / (k - 1) + b**2 / df_error), nan=1.0).clip(1)
        quantiles = _f_quantiles(between.df, df)
        bounds = [(between.square - f * error) / (between.square + f * rest) for f in quantiles]
    return between.finished([icc, *bounds], error + raters)


def _f_quantiles(df_above: Array, df_below: Array) -> tuple[Floats, Floats]:
    """Return the 97.5th and 2.5th percentiles of F. Features mostly share their degrees of freedom."""
    from scipy.special import fdtri  # Slow to import, and only workers need it.

    pairs, back = np.unique(df_above + 1j * df_below, return_inverse=True)
    return fdtri(pairs.real, pairs.imag, 0.975)[back], fdtri(pairs.real, pairs.imag, 0.025)[back]


class _Between:
    """The variation between the people of a centre.

    Attributes:
        df: Its degrees of freedom.
        square: Its mean square.
        effective_weight: What the variance between people is multiplied by in the expected sum of squares.
    """

    def __init__(self, means: Floats, weights: Floats, centres: Array) -> None:
        means, centre = np.where(weights > 0, means, 0.0), np.unique(centres, return_inverse=True)[1]
        members = (centre == np.unique(centre)[:, None]).astype(np.float64)
        totals = members @ weights
        divisors = np.maximum(totals, 1)
        centred = means - (members @ (weights * means) / divisors)[centre]
        self._n_people, self._size = (weights > 0).sum(axis=0), np.abs(means).max(axis=0, initial=0)
        self.df = self._n_people - (totals > 0).sum(axis=0)
        self.square = (weights * centred**2).sum(axis=0) / np.maximum(self.df, 1)
        self.effective_weight = (totals - members @ weights**2 / divisors).sum(axis=0)

    def finished(self, bounds: list[Floats], within: Floats) -> Iccs:
        reason = np.full(len(self.df), None, object)
        reason[~(np.sqrt(self.square + within) > ROUNDING * self._size)] = CONSTANT
        reason[self.df < FEWEST_PEOPLE - 1] = TOO_FEW
        icc, low, high = np.where(reason.astype(bool), np.nan, np.clip(bounds, -1, 1))
        return Iccs(icc, low, high, self._n_people, reason)
