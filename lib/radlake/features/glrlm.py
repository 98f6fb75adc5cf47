"""Grey-level run-length features (Galloway 1975)."""

import numpy as np

from radlake.features import sizes
from radlake.features.binning import Binned
from radlake.features.neighbours import Links, Neighbourhood
from radlake.imaging.field import Array, Floats
from radlake.jit import kernel

_ORDER = np.array([
    sizes.GREY_NON_UNIFORMITY, sizes.GREY_NON_UNIFORMITY_NORMALIZED, sizes.GREY_VARIANCE, sizes.HIGH_GREY,
    sizes.LARGE, sizes.LARGE_HIGH_GREY, sizes.LARGE_LOW_GREY, sizes.LOW_GREY, sizes.ENTROPY,
    sizes.SIZE_NON_UNIFORMITY, sizes.SIZE_NON_UNIFORMITY_NORMALIZED, sizes.PERCENTAGE, sizes.SIZE_VARIANCE,
    sizes.SMALL, sizes.SMALL_HIGH_GREY, sizes.SMALL_LOW_GREY,
])  # fmt: skip


def glrlm_features(
    binned: Binned, adjacent: Neighbourhood, links: Links, *, weights: Floats | None
) -> Floats:
    """Average the features over directions, or describe their one matrix summed with `weights`.

    As in PyRadiomics, a direction is left out when none of its lines meets two voxels of the region.
    """
    lengths = np.empty(links.bounds[-1], np.uint32)
    longest = _measure(adjacent.table, *links, np.ones(len(binned.ranks), np.uint32), lengths)
    matrices = np.zeros((len(adjacent.table), longest, len(binned.grey)))
    _count(binned.ranks, binned.histogram, *links, lengths, matrices)
    matrices = matrices.reshape(len(matrices), -1)[adjacent.has_lines]
    if weights is not None and len(matrices):
        matrices = weights[None, adjacent.has_lines] @ matrices
    return sizes.size_features(matrices, np.arange(1.0, longest + 1), binned.grey).take(_ORDER)


@kernel
def _measure(table: Array, voxels: Array, bounds: Array, so_far: Array, lengths: Array) -> int:
    """Find the length that each link brings its run to, and return the greatest."""
    longest = 1
    for direction in range(len(table)):
        row, first = table[direction], bounds[direction]
        linked, reached = voxels[first : bounds[direction + 1]], lengths[first:]
        for link in range(len(linked)):
            length = so_far[linked[link]] + 1
            so_far[row[linked[link]]] = reached[link] = length
            longest = max(longest, length)
        for voxel in linked:
            so_far[row[voxel]] = 1
    return longest


@kernel
def _count(
    ranks: Array, histogram: Floats, voxels: Array, bounds: Array, lengths: Array, matrices: Floats
) -> None:
    """Count the runs that reach each length, then take away those that go further."""
    for direction in range(len(matrices)):
        matrix, first = matrices[direction], bounds[direction]
        linked, reached = voxels[first : bounds[direction + 1]], lengths[first:]
        for link in range(len(linked)):
            matrix[np.uint32(reached[link] - 1), ranks[linked[link]]] += 1
        for rank in range(len(histogram)):
            further, remaining = 0.0, histogram[rank]
            for index in range(len(matrix) - 1, 0, -1):
                reaching = matrix[index, rank]
                matrix[index, rank] = reaching - further
                remaining -= reaching
                further = reaching
            matrix[0, rank] = remaining - further
