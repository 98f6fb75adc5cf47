"""The features shared by the three families that count things by grey level and size.

The things are runs (GLRLM), zones (GLSZM) and voxels with their dependent neighbours (GLDM).
"""

import numpy as np

from radlake.features.binning import Binned
from radlake.features.entropy import entropy
from radlake.imaging.field import Array, Floats
from radlake.jit import kernel, vector_kernel

(
    GREY_NON_UNIFORMITY, GREY_NON_UNIFORMITY_NORMALIZED, GREY_VARIANCE, HIGH_GREY, LOW_GREY,
    LARGE, LARGE_HIGH_GREY, LARGE_LOW_GREY, SMALL, SMALL_HIGH_GREY, SMALL_LOW_GREY,
    SIZE_NON_UNIFORMITY, SIZE_NON_UNIFORMITY_NORMALIZED, SIZE_VARIANCE, ENTROPY, PERCENTAGE, FEATURE_COUNT,
) = range(17)  # fmt: skip


def size_features(matrices: Floats, sizes: Floats, grey: Array) -> Floats:
    """Average the features over flattened matrices of size by rank; all are NaN if there is no matrix."""
    sums = np.zeros(FEATURE_COUNT)
    _describe(matrices, sizes, np.maximum(grey, 1.0), sums)
    return sums / (len(matrices) or np.nan)


def tallied_features(sizes: Array, binned: Binned) -> Floats:
    """Describe things given as a size at one voxel each, with 0 at the other voxels."""
    matrix, distinct = _tally(sizes, binned.ranks, len(binned.grey))
    return size_features(matrix[None], distinct, binned.grey)


@kernel
def _tally(sizes: Array, ranks: Array, side: int) -> tuple[Floats, Floats]:
    """Return the matrix of size by rank, with rows only for the sizes that occur, and those sizes."""
    largest = 0
    for size in sizes:
        largest = max(largest, size)
    rows, distinct = np.zeros(largest + 1, np.uint32), np.zeros(largest + 1)
    for size in sizes:
        rows[size] = 1
    count = rows[0] = 0
    for size in range(1, largest + 1):
        if rows[size]:
            distinct[count] = size
            count += 1
            rows[size] = count
    matrix = np.zeros((count + 1) * side)
    for voxel in range(len(sizes)):
        matrix[np.uint64(rows[sizes[voxel]] * side + ranks[voxel])] += 1
    return matrix[side:], distinct[:count]


@vector_kernel
def _variance(counts: Floats, values: Floats, total: float) -> tuple[float, float, float]:
    """Return the mean and variance of the counted values, and the sum of the squared counts."""
    mean = variance = squares = 0.0
    for index in range(len(counts)):
        mean += counts[index] * values[index]
        squares += counts[index] * counts[index]
    mean /= total
    for index in range(len(counts)):
        variance += counts[index] * (values[index] - mean) * (values[index] - mean)
    return mean, variance / total, squares


@vector_kernel
def _describe(matrices: Floats, sizes: Floats, grey: Floats, sums: Floats) -> None:
    side = len(grey)
    for direction in range(len(matrices)):
        matrix = matrices[direction]
        by_grey, by_size = np.zeros(side), np.zeros(len(sizes))
        total = 0.0
        for cell in range(len(matrix)):
            total += matrix[cell]
        for index in range(len(sizes)):
            row = matrix[index * side :]
            count = high = low = 0.0
            for rank in range(side):
                by_grey[rank] += row[rank]
                count += row[rank]
                high += row[rank] * grey[rank] * grey[rank]
                low += row[rank] / (grey[rank] * grey[rank])
            by_size[index] = count
            large, small = sizes[index] * sizes[index] / total, 1 / (sizes[index] * sizes[index] * total)
            sums[HIGH_GREY] += high / total
            sums[LOW_GREY] += low / total
            sums[LARGE] += large * count
            sums[LARGE_HIGH_GREY] += large * high
            sums[LARGE_LOW_GREY] += large * low
            sums[SMALL] += small * count
            sums[SMALL_HIGH_GREY] += small * high
            sums[SMALL_LOW_GREY] += small * low
        _, variance, squares = _variance(by_grey, grey, total)
        sums[GREY_NON_UNIFORMITY] += squares / total
        sums[GREY_NON_UNIFORMITY_NORMALIZED] += squares / (total * total)
        sums[GREY_VARIANCE] += variance
        mean, variance, squares = _variance(by_size, sizes, total)
        sums[SIZE_NON_UNIFORMITY] += squares / total
        sums[SIZE_NON_UNIFORMITY_NORMALIZED] += squares / (total * total)
        sums[SIZE_VARIANCE] += variance
        sums[PERCENTAGE] += 1 / mean
        sums[ENTROPY] += entropy(matrix)
