"""First-order features, measured once and derived for any map a·I + b."""

import math
from dataclasses import dataclass

import numpy as np

from radlake.features.binning import Binned
from radlake.features.entropy import entropy
from radlake.features.field import Array

QUANTILES = np.array([0, 0.1, 0.25, 0.5, 0.75, 0.9, 1])
"""Symmetric about the median, so that a negative slope merely reverses them."""


def histogram_features(binned: Binned) -> tuple[float, float]:
    """Return Entropy and Uniformity, the two features that depend on the bins."""
    counts = binned.histogram
    return entropy(counts), float(counts @ counts) / (len(binned.levels) - 1) ** 2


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
        centred = ordered - mean
        variance = float(centred @ centred) / count
        standard = centred / (math.sqrt(variance) or 1.0)
        squares = standard * standard
        middle = ordered[ordered.searchsorted(quantiles[1]) : ordered.searchsorted(quantiles[5], "right")]
        return cls(
            count=count,
            quantiles=quantiles.tolist(),
            mean=mean,
            variance=variance,
            skewness=float(squares @ standard) / count,
            kurtosis=float(squares @ squares) / count,
            deviation=float(np.abs(centred).sum()) / count,
            robust_deviation=float(np.abs(middle - middle.mean()).mean()) if len(middle) else math.nan,
        )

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
