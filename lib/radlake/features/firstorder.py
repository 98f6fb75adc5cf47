"""Statistics of a region's intensities, measured once and derived for any map a·I + b."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from radlake.imaging.field import Array, Floats
from radlake.jit import kernel, vector_kernel

QUANTILES = np.array([0, 0.1, 0.25, 0.5, 0.75, 0.9, 1])
"""Symmetric about the median, so that a negative slope merely reverses them."""


@dataclass(frozen=True, eq=False)
class Distribution:
    """Intensities in ascending order.

    Attributes:
        values: The intensities.
        counts: How often each occurs; None means once.
    """

    values: Floats
    counts: Floats | None = None

    @classmethod
    def of(cls, values: Array) -> "Distribution":
        """Order finite intensities. Whole numbers, such as CT's, are counted instead of sorted."""
        if values[0] % 1 == 0 and values[len(values) // 2] % 1 == 0:
            low, high = float(values.min()), float(values.max())
            counts = np.zeros(int(high - low) + 1 if high - low < len(values) else 0, np.uint32)
            if len(counts) and _count_whole_numbers(np.asarray(values, np.float64), low, counts):
                present = np.flatnonzero(counts)
                return cls((present + low).astype(np.float64), counts[present].astype(np.float64))
        return cls(np.sort(values).astype(np.float64, copy=False))

    @cached_property
    def _totals(self) -> Floats | None:
        return None if self.counts is None else np.concatenate([[0], self.counts]).cumsum()

    @property
    def size(self) -> int:
        """The number of voxels."""
        return len(self.values) if self._totals is None else int(self._totals[-1])

    def ranked(self, ranks: Array) -> Floats:
        """Return the intensities at some places in the order, counted from 0."""
        return self.values[ranks if self._totals is None else self._totals.searchsorted(ranks, "right") - 1]

    def count_below(self, limits: Floats) -> Array:
        """Count the voxels that are darker than each limit."""
        places = self.values.searchsorted(limits)
        return places if self._totals is None else self._totals[places]

    def between(self, low: float, high: float) -> "Distribution":
        """Keep the intensities in a closed range."""
        kept = slice(self.values.searchsorted(low), self.values.searchsorted(high, "right"))
        return Distribution(self.values[kept], None if self.counts is None else self.counts[kept])

    def mapped(self, slope: float, offset: float) -> "Distribution":
        """Return the distribution of slope × intensity + offset."""
        if (slope, offset) == (1, 0):
            return self
        order = slice(None, None, 1 if slope > 0 else -1)
        return Distribution(
            slope * self.values[order] + offset, None if self.counts is None else self.counts[order].copy()
        )

    def mean(self) -> float:
        """Return the mean, which is exact when all values are equal."""
        if self.values[0] == self.values[-1]:
            return float(self.values[0])
        return float((self.values.sum() if self.counts is None else self.values @ self.counts) / self.size)


@kernel
def _count_whole_numbers(values: Floats, low: float, counts: Array) -> bool:
    """Count each value at its distance from `low`, or give up at the first that has a fraction."""
    for index in range(len(values)):
        value = values[index]
        if value != np.floor(value):
            return False
        counts[np.uint32(value - low)] += 1
    return True


@vector_kernel
def _moments(
    values: Floats, counts: Floats | None, size: int, mean: float, median: float
) -> tuple[float, ...]:
    """Return the variance, skewness, kurtosis and the mean distances from the mean and the median."""
    from_mean = from_median = variance = skewness = kurtosis = 0.0
    for index in range(len(values)):
        weight, centred = 1.0 if counts is None else counts[index], values[index] - mean
        from_mean += weight * abs(centred)
        from_median += weight * abs(values[index] - median)
        variance += weight * centred * centred
    scale = math.sqrt(size / variance) if variance > 0 else 0.0
    for index in range(len(values)):
        weight, score = 1.0 if counts is None else counts[index], (values[index] - mean) * scale
        skewness += weight * score * score * score
        kurtosis += weight * score * score * score * score
    return variance / size, skewness / size, kurtosis / size, from_mean / size, from_median / size


class Statistics:
    """Population moments, linearly interpolated quantiles and mean absolute deviations."""

    def __init__(self, distribution: Distribution) -> None:
        self._size = size = distribution.size
        places = QUANTILES * (size - 1)
        below = places.astype(np.int64)
        lower, upper = distribution.ranked(below), distribution.ranked(np.minimum(below + 1, size - 1))
        self._quantiles: list[float] = (lower + (upper - lower) * (places % 1)).tolist()
        self._mean = distribution.mean()
        self._moments = _moments(
            distribution.values, distribution.counts, size, self._mean, self._quantiles[3]
        )
        middle, self._robust = distribution.between(self._quantiles[1], self._quantiles[5]), math.nan
        if middle.size:
            self._robust = _moments(middle.values, middle.counts, middle.size, middle.mean(), 0.0)[3]

    def features(self, slope: float = 1.0, offset: float = 0.0, *, shift: float = 0.0) -> dict[str, float]:
        """Describe slope × intensity + offset, by IBSI's tags. `shift` is added for energy and RMS only."""
        sign, scale, quantiles = (1 if slope > 0 else -1), abs(slope), self._quantiles
        least, p10, p25, median, p75, p90, most = [slope * value + offset for value in quantiles[::sign]]
        variance, skewness, kurtosis, from_mean, from_median = self._moments
        mean, variance, iqr = (
            slope * self._mean + offset,
            slope * slope * variance,
            scale * (quantiles[4] - quantiles[2]),
        )
        mean_square, deviation = variance + (mean + shift) * (mean + shift), math.sqrt(variance)
        return {
            "mean": mean,
            "var": variance,
            "deviation": deviation,
            "skew": sign * skewness,
            "kurtosis": kurtosis,
            "kurt": kurtosis - 3 if variance else 0.0,
            "median": median,
            "min": least,
            "p10": p10,
            "p90": p90,
            "max": most,
            "iqr": iqr,
            "range": scale * (quantiles[6] - quantiles[0]),
            "mad": scale * from_mean,
            "rmad": scale * self._robust,
            "medad": scale * from_median,
            "cov": deviation / mean if mean else math.nan,
            "qcod": iqr / (p75 + p25) if p75 + p25 else math.nan,
            "energy": self._size * mean_square,
            "rms": math.sqrt(mean_square),
        }
