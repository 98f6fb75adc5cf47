"""Whether a batch variable goes with another variable, as in Horng et al.'s Table 4."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import chdtrc, fdtrc

from radlake.harmonize.effects import FEWEST_ROWS

_ROUNDING = 1e-10


@dataclass(frozen=True)
class Association:
    """The test of one pair; the table `associations` describes each field."""

    test: str
    statistic: float
    p_value: float
    n_subjects: int
    redundant: bool = False


def associate(groups: pd.Series, other: pd.Series) -> Association | None:
    """Test a categorical variable against any other, on the rows that have both.

    Returns:
        The chi-squared test (with Yates' correction for a 2 × 2 table) when `other` is categorical; the
        point-biserial correlation when it is numeric and there are two groups; else the analysis of
        variance. None when either variable does not vary.
    """
    known = groups.notna().to_numpy() & other.notna().to_numpy()
    rows, _ = pd.factorize(groups.to_numpy()[known], sort=True)
    columns, distinct = pd.factorize(other.to_numpy()[known])
    if len(rows) < FEWEST_ROWS or len(distinct) < 2 or not 0 < rows.max() < len(rows) - 1:
        return None
    if other.dtype.kind in "iuf" and len(distinct) > 2:
        return _by_means(rows, other.to_numpy(dtype=np.float64)[known])
    observed = np.zeros((rows.max() + 1, len(distinct)))
    np.add.at(observed, (rows, columns), 1)
    expected = np.outer(observed.sum(axis=1), observed.sum(axis=0)) / len(rows)
    freedom = (observed.shape[0] - 1) * (observed.shape[1] - 1)
    excess = np.maximum(np.abs(observed - expected) - (0.5 if freedom == 1 else 0), 0)
    statistic = float((excess**2 / expected).sum())
    redundant = bool(np.count_nonzero(observed) == max(observed.shape))
    return Association("chi-squared", statistic, float(chdtrc(freedom, statistic)), len(rows), redundant)


def logrank(
    groups: ArrayLike, time: ArrayLike, event: ArrayLike, strata: ArrayLike = 0
) -> Association | None:
    """Test whether groups survive alike, within any strata; None if no two of them can be compared."""
    levels, columns = np.unique(groups, return_inverse=True)
    time, event, strata = np.asarray(time), np.asarray(event), np.broadcast_to(strata, len(columns))
    excess, covariance = np.zeros(len(levels)), np.zeros((len(levels), len(levels)))
    for own in (strata == stratum for stratum in np.unique(strata)):
        times, rows = np.unique(time[own], return_inverse=True)
        leaving, deaths = np.zeros((2, len(times), len(levels)))
        np.add.at(leaving, (rows, columns[own]), 1)
        np.add.at(deaths, (rows, columns[own]), event[own])
        at_risk = leaving[::-1].cumsum(axis=0)[::-1]
        total, died = at_risk.sum(axis=1), deaths.sum(axis=1)
        share, weight = at_risk / total[:, None], died * (total - died) / np.maximum(total - 1, 1)
        excess += deaths.sum(axis=0) - died @ share
        covariance += np.diag(weight @ share) - (share.T * weight) @ share
    variances, axes = np.linalg.eigh(covariance)
    if not (free := variances > _ROUNDING * event.sum()).any():
        return None
    statistic = float(((excess @ axes[:, free]) ** 2 / variances[free]).sum())
    return Association("log-rank", statistic, float(chdtrc(free.sum(), statistic)), len(columns))


def _by_means(rows: np.ndarray, values: np.ndarray) -> Association:
    sizes, centred = np.bincount(rows), values - values.mean()
    means = np.bincount(rows, centred) / sizes
    explained = min(float(sizes @ means**2 / (centred @ centred)), 1 - np.finfo(np.float64).eps)
    between, within = len(sizes) - 1, len(rows) - len(sizes)
    ratio = explained / between / ((1 - explained) / within)
    p_value = float(fdtrc(between, within, ratio))
    if between == 1:
        return Association(
            "point-biserial", float(np.copysign(np.sqrt(explained), means[1])), p_value, len(rows)
        )
    return Association("anova", float(ratio), p_value, len(rows))
