"""Discretize a region's intensities into grey levels."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from radlake.errors import Refusal
from radlake.features.entropy import entropy
from radlake.features.settings import MAX_BINS, Discretization
from radlake.imaging.field import Array, Floats
from radlake.jit import kernel

Edges = Callable[[np.floating, np.floating, Discretization], Array]
"""A convention's bin edges, from the least and the greatest intensity."""


@dataclass(frozen=True, eq=False)
class Histogram:
    """The grey levels that occur, in ascending order, and the number of voxels of each."""

    grey: Array
    counts: Floats

    @cached_property
    def evenness(self) -> dict[str, float]:
        """Its entropy and uniformity."""
        uniformity = float(self.counts @ self.counts / self.counts.sum() ** 2)
        return {"entropy": entropy(self.counts), "uniformity": uniformity}


@dataclass(frozen=True, eq=False)
class Binned:
    """A discretized region. Matrices are indexed by rank, which skips the levels that no voxel has.

    Attributes:
        levels: Each voxel's grey level, counted from 1, followed by a 0 that stands for the outside.
        ranks: The same, with the occupied levels numbered 1, 2, 3 and so on.
        grey: The level of each rank; entry 0 is the outside's.
        histogram: The number of voxels of each rank; entry 0 is 0.
    """

    levels: Array
    ranks: Array
    grey: Array
    histogram: Floats

    @property
    def occupied(self) -> int:
        """The number of grey levels that occur."""
        return len(self.grey) - 1


def discretize(values: Array, discretization: Discretization, rule: Edges | None = None) -> Binned:
    """Bin finite intensities, by default between PyRadiomics' edges.

    Raises:
        Refusal: If a bin width would give more than 65,535 bins.
    """
    if values.dtype.kind != "f":
        values = values.astype(np.float64)
    edges = (rule or pyradiomics_edges)(values.min(), values.max(), discretization).astype(np.float64)
    levels, counts = np.zeros(len(values) + 1, np.uint16), np.zeros(len(edges))
    _digitize(np.asarray(values, np.float64), edges, levels, counts)
    counts[0] = 1
    (grey,) = counts.nonzero()
    counts[0] = 0
    if len(grey) == grey[-1] + 1:
        return Binned(levels, levels, grey, counts[grey])
    ranks = np.empty(len(counts), np.uint16)
    ranks[grey] = np.arange(len(grey))
    return Binned(levels, ranks.take(levels), grey, counts[grey])


def pyradiomics_edges(low: np.floating, high: np.floating, discretization: Discretization) -> Array:
    """Compute the edges in the intensities' own precision. Those of a width are its multiples."""
    width = discretization.width
    if width is None:
        assert discretization.count is not None
        if low == high:
            low, high = low - 0.5, high + 0.5
        # The edges of np.linspace, without its overhead. The last bin is open, so its end does not matter.
        step = (high - low) / discretization.count
        return np.asarray(np.arange(discretization.count + 1, dtype=low.dtype) * step + low)
    check_width(low, high, width)
    return np.arange(low - low % width, high + 2 * width, width)


def check_width(low: np.floating | float, high: np.floating, width: float) -> None:
    """Refuse a width that gives too many bins, or is lost in the intensities' rounding."""
    if (high - low) / width > MAX_BINS - 3 or high + width == high or low + width == low:
        raise Refusal(
            f"a bin width of {width:g} is too fine for intensities from {low:g} to {high:g} (the limit is "
            f"{MAX_BINS:,} bins); use a larger width, a bin count or a normalization"
        )


@kernel
def _digitize(values: Floats, edges: Floats, levels: Array, counts: Floats) -> None:
    """Guess each bin by division, then correct it against the edges themselves; the last bin is open."""
    bins = len(edges) - 1
    span = edges[bins] - edges[0]
    scale = bins / span if span > 1e-300 else 0.0
    for voxel in range(len(values)):
        value = values[voxel]
        level = min(max(int((value - edges[0]) * scale), 0) + 1, bins)
        while level > 1 and value < edges[level - 1]:
            level -= 1
        while level < bins and value >= edges[level]:
            level += 1
        levels[voxel] = level
        counts[level] += 1
