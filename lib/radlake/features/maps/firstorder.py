"""First-order features of many windows at once."""

from collections import defaultdict

import numpy as np

from radlake.features.binning import Binned
from radlake.features.firstorder import QUANTILES
from radlake.features.maps.windows import Windows
from radlake.imaging.field import Array, Floats


def first_order_maps(
    values: Array, binned: Binned, windows: Windows, shift: float, voxel_mm3: float
) -> dict[str, Floats]:
    """Return every first-order feature, by name and window."""
    maps: dict[str, Floats] = defaultdict(lambda: np.empty(len(windows.centres)))
    intensities = windows.chunks(windows.spread(values.astype(np.float64), np.inf))
    ranks = windows.chunks(windows.spread(binned.ranks[:-1].astype(np.int32), 0))
    with np.errstate(invalid="ignore", divide="ignore"):
        for (part, own), (_, own_ranks) in zip(intensities, ranks, strict=True):
            for name, found in (_statistics(own, shift, voxel_mm3) | _histogram(own_ranks)).items():
                maps[name][part] = found
    return maps


def _statistics(windows: Floats, shift: float, voxel_mm3: float) -> dict[str, Floats]:
    """Describe each row; infinity marks the voxels that a window does not hold."""
    ordered = np.ascontiguousarray(np.sort(windows).T)
    held = ordered < np.inf
    count = held.sum(axis=0)
    places = QUANTILES[:, None] * (count - 1)
    below, above = (
        np.take_along_axis(ordered, each(places).astype(np.int64), 0) for each in (np.floor, np.ceil)
    )
    least, p10, p25, median, p75, p90, most = below + (above - below) * (places % 1)
    # Measured from the least value, a flat window has exactly no spread.
    excess = np.where(held, ordered - least, 0)
    mean, centred = _centre(excess, held)
    middle = (ordered >= p10) & (ordered <= p90)
    squares = centred * centred
    variance = squares.sum(axis=0) / count
    spread = np.where(variance > 0, variance, 1)
    mean_square = variance + (mean + least + shift) ** 2
    return {
        "10Percentile": p10,
        "90Percentile": p90,
        "Energy": count * mean_square,
        "InterquartileRange": p75 - p25,
        "Kurtosis": (squares * squares).sum(axis=0) / count / spread**2,
        "Maximum": most,
        "MeanAbsoluteDeviation": np.abs(centred).sum(axis=0) / count,
        "Mean": mean + least,
        "Median": median,
        "Minimum": least,
        "Range": most - least,
        "RobustMeanAbsoluteDeviation": np.abs(_centre(excess, middle)[1]).sum(axis=0) / middle.sum(axis=0),
        "RootMeanSquared": np.sqrt(mean_square),
        "Skewness": (squares * centred).sum(axis=0) / count / spread**1.5,
        "TotalEnergy": count * mean_square * voxel_mm3,
        "Variance": variance,
        "StandardDeviation": np.sqrt(variance),
    }


def _centre(values: Floats, chosen: Array) -> tuple[Floats, Floats]:
    """Return each column's mean of the chosen values, and their deviations, with 0 for the others."""
    mean = (values * chosen).sum(axis=0) / chosen.sum(axis=0)
    return mean, (values - mean) * chosen


def _histogram(ranks: Array) -> dict[str, Floats]:
    """Describe each row's grey levels; 0 marks the voxels that a window does not hold."""
    ordered = np.sort(ranks)
    starts = np.flatnonzero(np.diff(ordered, prepend=-1))
    counts = np.diff(starts, append=ordered.size)
    held = ordered.ravel()[starts] > 0
    rows = starts[held] // ordered.shape[1]
    shares = counts[held] / np.count_nonzero(ordered, axis=1)[rows]
    entropy, uniformity = (np.bincount(rows, each) for each in (-shares * np.log2(shares), shares * shares))
    return {"Entropy": entropy.astype(np.float64), "Uniformity": uniformity.astype(np.float64)}
