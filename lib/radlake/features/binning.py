"""Discretize a region's intensities into grey levels, with PyRadiomics' bin edges."""

from dataclasses import dataclass

import numpy as np

from radlake.errors import Refusal
from radlake.features.settings import MAX_BINS, Discretization
from radlake.imaging.field import Array, Floats
from radlake.jit import kernel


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


def discretize(values: Array, discretization: Discretization) -> Binned:
    """Bin finite intensities. Edges are computed in their own precision, as PyRadiomics computes them.

    Raises:
        Refusal: If a bin width would give more than 65,535 bins.
    """
    if values.dtype.kind != "f":
        values = values.astype(np.float64)
    edges = _edges(values.min(), values.max(), discretization).astype(np.float64)
    levels, counts = np.zeros(len(values) + 1, np.uint16), np.zeros(len(edges))
    _digitize(np.asarray(values, np.float64), edges, levels, counts)
    counts[0] = 1
    grey = np.flatnonzero(counts)
    counts[0] = 0
    if len(grey) == grey[-1] + 1:
        return Binned(levels, levels, grey, counts[grey])
    return Binned(levels, np.cumsum(counts > 0, dtype=np.uint16).take(levels), grey, counts[grey])


def _edges(low: np.floating, high: np.floating, discretization: Discretization) -> Array:
    width = discretization.width
    if width is None:
        assert discretization.count is not None
        if low == high:
            low, high = low - 0.5, high + 0.5
        return np.linspace(low, high, discretization.count + 1)
    if (high - low) / width > MAX_BINS - 3 or high + width == high or low + width == low:
        raise Refusal(
            f"a bin width of {width:g} is too fine for intensities from {low:g} to {high:g} (the limit is "
            f"{MAX_BINS:,} bins); use a larger width, a bin count or a normalization"
        )
    return np.arange(low - low % width, high + 2 * width, width)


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
