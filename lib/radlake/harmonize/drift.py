"""Whether a centre's later scans differ from those that a fit learned from.

After a freeze, `drift` compares each centre's later scans with those of its scans that the fit or its
enrolment learned from. The test covers the location and spread of all harmonized features at once, after
removing the protected covariates. Its null comes from 4,999 shuffles of people. It needs 5 people on each
side and samples at most 500.

`drifted` allows for all of a centre's cells by Benjamini and Hochberg's rule, so one look flags about 1% of
undrifted centres at most. A change in case mix that is not protected counts as drift.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import pandas as pd

from radlake.harmonize.rows import Floats

FEWEST_PEOPLE = 5
MOST_PEOPLE = 500
"""On each side. More would add time, and little power."""

PERMUTATIONS = 4999
FALSE_ALARMS = 0.01
"""The share of undrifted centres that one look flags."""


def measure_drift(fitted: Floats, later: Floats, *, seed: int) -> tuple[float, float]:
    """Compare two sets of people in the location and spread of every feature at once.

    The statistic sums squared differences of mean ranks, and of mean distances from the middle rank. Its null
    comes from shuffling people, so it holds however the features are correlated or skewed.

    Returns:
        The median absolute shift of a feature, in standard deviations of the fitted rows, and the p-value.
    """
    rng = np.random.default_rng(seed)
    fitted, later = (rng.permutation(side)[:MOST_PEOPLE] for side in (fitted, later))
    ranks = pd.DataFrame(np.vstack([fitted, later])).rank(pct=True)
    centred = ranks - ranks.mean()
    columns = pd.concat([centred, centred.abs()], axis=1, ignore_index=True)
    spread = columns.std()
    scores = ((columns - columns.mean()) / spread.where(spread > 1e-9)).fillna(0.0).to_numpy()
    sides = _shuffles(len(fitted), len(later), seed)
    # The same sums either way, by the product with fewer terms.
    if scores.shape[1] < len(scores):
        statistics = np.square(sides @ scores).sum(axis=1)
    else:
        statistics = (sides @ (scores @ scores.T) * sides).sum(axis=1)
    before, after = pd.DataFrame(fitted), pd.DataFrame(later)
    shifts = ((after.mean() - before.mean()).abs() / before.std().where(before.max() > before.min())).dropna()
    return float(shifts.median()) if len(shifts) else 0.0, float(
        np.mean(statistics >= statistics[0] * (1 - 1e-9))
    )


@lru_cache(maxsize=4)
def _shuffles(n_fitted: int, n_later: int, seed: int) -> Floats:
    """Mark the later people with 1: as they are, then shuffled. The cells of a centre share these."""
    sides = np.tile(np.repeat([0.0, 1.0], [n_fitted, n_later]), (PERMUTATIONS + 1, 1))
    sides[1:] = np.random.default_rng(seed).permuted(sides[1:], axis=1)
    return sides


def drifted(p_values: Sequence[float]) -> list[bool]:
    """Flag one centre's tests by Benjamini and Hochberg's rule, so that many cells add no false alarms."""
    ordered = np.sort(p_values)
    passing = ordered[ordered <= FALSE_ALARMS * np.arange(1, len(ordered) + 1) / max(len(ordered), 1)]
    return [bool(p_value <= passing.max(initial=0.0)) for p_value in p_values]
