"""First-order features, measured once and derived for any map a·I + b."""

import math
from dataclasses import dataclass

import numpy as np

from radlake.features.binning import Binned
from radlake.features.entropy import entropy
from radlake.imaging.field import Array, Floats
from radlake.jit import vector_kernel

QUANTILES = np.array([0, 0.1, 0.25, 0.5, 0.75, 0.9, 1])
"""Symmetric about the median, so that a negative slope merely reverses them."""


def histogram_features(binned: Binned) -> tuple[float, float]:
    """Return Entropy and Uniformity, the two features that depend on the bins."""
    counts = binned.histogram
    return entropy(counts), float(counts @ counts) / (len(binned.levels) - 1) ** 2


@vector_kernel
def _moments(values: Floats, mean: float) -> tuple[float, float, float, float]:
    """Return the mean absolute deviation, variance, skewness and kurtosis; all are 0 for equal values."""
    deviation = variance = skewness = kurtosis = 0.0
    for index in range(len(values)):
        centred = values[index] - mean
        deviation += abs(centred)
        variance += centred * centred
    count = len(values)
    scale = math.sqrt(count / variance) if variance > 0 else 0.0
    for index in range(count):
        score = (values[index] - mean) * scale
        skewness += score * score * score
        kurtosis += score * score * score * score
    return deviation / count, variance / count, skewness / count, kurtosis / count


@dataclass(frozen=True)
class Statistics:
    """What the first-order features need to know of a region's intensities."""

    count: int
    quantiles: list[float]
    mean: float
    variance: float
    skewness: float
    kurtosis: float
    deviation: float
    robust_deviation: float

    @classmethod
    def of(cls, values: Array) -> "Statistics":
        """Measure population moments, linearly interpolated quantiles and mean absolute deviations."""
        ordered = np.sort(values).astype(np.float64, copy=False)
        count = len(ordered)
        places = QUANTILES * (count - 1)
        below = places.astype(np.int64)
        quantiles = ordered[below] + (ordered[np.minimum(below + 1, count - 1)] - ordered[below]) * (
            places % 1
        )
        mean = float(ordered.sum() / count if ordered[0] < ordered[-1] else ordered[0])
        middle = ordered[ordered.searchsorted(quantiles[1]) : ordered.searchsorted(quantiles[5], "right")]
        deviation, variance, skewness, kurtosis = _moments(ordered, mean)
        robust = _moments(middle, float(middle.mean()))[0] if len(middle) else math.nan
        return cls(count, quantiles.tolist(), mean, variance, skewness, kurtosis, deviation, robust)

    def features(
        self, slope: float, offset: float, histogram: tuple[float, float], *, shift: float, voxel_mm3: float
    ) -> list[float]:
        """Return the features of slope × intensity + offset, in the order of `FEATURES["firstorder"]`."""
        sign, scale = (1 if slope > 0 else -1), abs(slope)
        least, p10, _, median, _, p90, most = [slope * value + offset for value in self.quantiles[::sign]]
        mean, variance = slope * self.mean + offset, slope * slope * self.variance
        mean_square = variance + (mean + shift) * (mean + shift)
        return [
            p10,
            p90,
            self.count * mean_square,
            histogram[0],
            scale * (self.quantiles[4] - self.quantiles[2]),
            self.kurtosis,
            most,
            scale * self.deviation,
            mean,
            median,
            least,
            scale * (self.quantiles[6] - self.quantiles[0]),
            scale * self.robust_deviation,
            math.sqrt(mean_square),
            sign * self.skewness,
            self.count * mean_square * voxel_mm3,
            histogram[1],
            variance,
            math.sqrt(variance),
        ]
