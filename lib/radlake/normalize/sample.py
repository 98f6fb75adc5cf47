"""The intensities that maps are fitted to. Every method of a scan shares one sample, sorted at most once."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

CHUNK = 1 << 16
"""Voxels converted to float64 at a time, which keeps the work in cache and the memory small."""


class Sample:
    """Intensities of the voxels chosen from one scan.

    Args:
        values: One-dimensional, finite and not empty. The sample takes them over and sorts them in place.
        over: Which voxels they are: image, foreground, brain or region.

    Attributes:
        mean: Their mean.
        std: Their standard deviation, dividing by n.
        minimum: The lowest.
        maximum: The highest.
    """

    def __init__(self, values: NDArray[Any], over: str) -> None:
        self._values = values
        self.over = over
        self.size = values.size
        self.minimum, self.maximum = float(values.min()), float(values.max())
        # Summed before sorting, so that rounding does not depend on which methods ran first.
        self.mean = sum(float(chunk.sum()) for chunk in self._chunks(0.0)) / self.size
        squares = sum(float(np.square(chunk, out=chunk).sum()) for chunk in self._chunks(self.mean))
        self.std = float(np.sqrt(squares / self.size))

    @cached_property
    def values(self) -> NDArray[Any]:
        """The intensities in ascending order, in the image's own type; read-only."""
        if self._values.dtype.kind in "iu" and self._values.itemsize <= 2:
            self._sort_by_counting()
        else:
            self._values.sort()
        self._values.flags.writeable = False
        return self._values

    def quantiles(self, fractions: ArrayLike) -> NDArray[np.float64]:
        """Return quantiles, interpolated linearly, at fractions between 0 and 1."""
        position = np.asarray(fractions, np.float64) * (self.size - 1)
        below = self.values[np.floor(position).astype(np.intp)].astype(np.float64)
        above = self.values[np.ceil(position).astype(np.intp)].astype(np.float64)
        quantiles: NDArray[np.float64] = below + (above - below) * (position % 1)
        return quantiles

    def fraction_below(self, intensity: float) -> float:
        """Return the share of voxels that are darker than an intensity."""
        return bisect_left(self.values, intensity, key=float) / self.size

    def between(self, low: float, high: float) -> NDArray[np.float64]:
        """Return the sorted values that lie strictly between two intensities."""
        start, stop = bisect_right(self.values, low, key=float), bisect_left(self.values, high, key=float)
        return self.values[start:stop].astype(np.float64)

    def thinned(self, count: int) -> NDArray[np.float64]:
        """Return at most `count` values, evenly spaced in rank, which keeps the distribution."""
        count = min(count, self.size)
        return self.values[(2 * np.arange(count) + 1) * self.size // (2 * count)].astype(np.float64)

    def _sort_by_counting(self) -> None:
        """NumPy sorts short integers either slowly or through a copy of the whole sample."""
        counts = np.zeros(int(self.maximum - self.minimum) + 1, np.intp)
        for chunk in self._chunks(self.minimum):
            counts += np.bincount(chunk.astype(np.intp), minlength=counts.size)
        stops = counts.cumsum()
        for level in np.flatnonzero(counts):
            self._values[stops[level] - counts[level] : stops[level]] = self.minimum + level

    def _chunks(self, centre: float) -> Iterator[NDArray[np.float64]]:
        for start in range(0, self.size, CHUNK):
            yield np.subtract(self._values[start : start + CHUNK], centre, dtype=np.float64)
