"""Turns per-person values into curves on fixed grids, from which no person's value can be read back."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from radlake.models.families import family
from radlake.report.facts import SMALLEST_GROUP

Floats = NDArray[np.float64]

FEATURE_GRID = np.linspace(-4, 4, 81)
INTENSITY_BINS = 48
MOST_STEPS = 120
LEAST_AT_RISK = 0.02
"""Survival curves end once neither group has this share of its people left at risk."""
_NORMAL_IQR = 1.349


def most_affected(features: pd.DataFrame, levels: pd.Series, *, count: int) -> list[str]:
    """Name the features whose ranks differ most between levels, no two of one family."""
    ranks = features.loc[:, features.notna().all()].rank()
    deviations = ranks - ranks.mean()
    between = (deviations.groupby(levels).transform("mean") ** 2).sum()
    explained = (between / (deviations**2).sum()).dropna().sort_values(ascending=False, kind="stable")
    return list(explained.index[~explained.index.map(family).duplicated()][:count])


def feature_densities(values: pd.Series, levels: pd.Series) -> pd.DataFrame:
    """Estimate each level's density with a Gaussian kernel, in robust SDs about the pooled median."""
    values = values[np.isfinite(values)]
    spread = (values.quantile(0.75) - values.quantile(0.25)) / _NORMAL_IQR or values.std() or 1.0
    curves = {}
    for level, own in ((values - values.median()) / spread).groupby(levels):
        # Scott's rule, with a floor that keeps a small group's members from showing as peaks.
        width = max(min(float(np.std(own)), 1.0) * len(own) ** -0.2, 0.2)
        distances = (FEATURE_GRID[:, None] - own.to_numpy()) / width
        curves[level] = np.exp(-0.5 * distances**2).mean(axis=1) / (width * np.sqrt(2 * np.pi))
    return _long(curves, FEATURE_GRID, "value_sd")


def intensity_histograms(quantiles: Floats, levels: NDArray[np.object_]) -> pd.DataFrame:
    """Average the scans' intensity histograms within each level.

    Args:
        quantiles: Scans by evenly spaced percentiles, 0 to 100, each row in ascending order.
        levels: Each scan's level.
    """
    shares = np.linspace(0, 1, quantiles.shape[1])
    members = {level: quantiles[levels == level] for level in sorted(set(levels))}
    low = min(own[:, 1].mean() - own[:, 1].std() for own in members.values())
    high = max(own[:, -2].mean() + own[:, -2].std() for own in members.values())
    low = max(low, 0) if quantiles.min() >= 0 else low
    margin = 0.03 * (high - low) or 1.0
    edges = np.linspace(low - margin, high + margin, INTENSITY_BINS + 1)
    curves = {
        level: np.diff(np.mean([np.interp(edges, scan, shares) for scan in own], axis=0)) / np.diff(edges)
        for level, own in members.items()
    }
    return _long(curves, (edges[1:] + edges[:-1]) / 2, "intensity")


def survival_on_grid(steps: pd.DataFrame) -> pd.DataFrame:
    """Read the risk groups' Kaplan-Meier curves at round, evenly spaced days.

    Args:
        steps: One cell's rows of `kaplan_meier`, in order of follow-up.
    """
    sizes = steps.groupby("risk_group")["n_at_risk"].transform("max")
    enough = np.minimum(np.maximum(LEAST_AT_RISK * sizes, SMALLEST_GROUP), sizes)
    longest = steps["follow_up"][steps["n_at_risk"] >= enough].max()
    strides = np.array([1, 2, 2.5, 5, 10]) * 10 ** np.floor(np.log10(longest / MOST_STEPS))
    stride = strides[longest / strides <= MOST_STEPS][0]
    days = np.arange(np.ceil(longest / stride) + 1) * stride
    curves = []
    for group, own in steps.groupby("risk_group"):
        times = own["follow_up"].to_numpy()
        at_risk = np.append(own["n_at_risk"], 0)[np.searchsorted(times, days, side="left")]
        survival = np.append(1.0, own["survival"].fillna(1.0))[np.searchsorted(times, days, side="right")]
        followed = days < times[-1] + stride
        curve = {"risk_group": group, "day": days, "survival": np.where(followed, survival, np.nan)}
        curves.append(pd.DataFrame(curve | {"n_at_risk": at_risk}))
    return pd.concat(curves)


def _long(curves: dict[object, Floats], grid: Floats, name: str) -> pd.DataFrame:
    columns = {
        "level": np.repeat(np.array(list(curves), object), len(grid)),
        name: np.tile(grid, len(curves)),
        "density": np.ravel(list(curves.values())),
    }
    return pd.DataFrame(columns)
