"""The features shared by the families that count things by grey level and size.

The things are runs (GLRLM), zones (GLSZM; GLDZM takes their distance for their size) and voxels with their
dependent neighbours (GLDM).
"""

import numpy as np

from radlake.features.entropy import entropy
from radlake.features.matrices import Matrices
from radlake.imaging.field import Array, Floats
from radlake.jit import vector_kernel

NAMES = """grey_non_uniformity grey_non_uniformity_normalized grey_variance high_grey low_grey large
large_high_grey large_low_grey small small_high_grey small_low_grey size_non_uniformity
size_non_uniformity_normalized size_variance entropy percentage energy"""
(
    GREY_NON_UNIFORMITY, GREY_NON_UNIFORMITY_NORMALIZED, GREY_VARIANCE, HIGH_GREY, LOW_GREY,
    LARGE, LARGE_HIGH_GREY, LARGE_LOW_GREY, SMALL, SMALL_HIGH_GREY, SMALL_LOW_GREY,
    SIZE_NON_UNIFORMITY, SIZE_NON_UNIFORMITY_NORMALIZED, SIZE_VARIANCE, ENTROPY, PERCENTAGE, ENERGY,
    FEATURE_COUNT,
) = range(18)  # fmt: skip
_NAMES = NAMES.split()


def size_features(
    matrices: Matrices, grey: Array, *, sizes: Floats | None = None, used: Array | None = None
) -> dict[str, float]:
    """Average the features over matrices, none of them empty; all are NaN if there is no matrix.

    Args:
        matrices: Things counted by rank and size.
        grey: The level of each rank.
        sizes: The size that each column stands for; by default its own number.
        used: Which of the matrices count; by default all.
    """
    sizes = np.arange(float(matrices.shape[3])) if sizes is None else sizes
    chosen = np.arange(len(matrices.cells.bounds) - 1) if used is None else used.nonzero()[0]
    sums = np.zeros(FEATURE_COUNT)
    describe_sizes(*matrices.cells, chosen, sizes, grey.astype(np.float64), sums)
    return dict(zip(_NAMES, (sums / (len(chosen) or np.nan)).tolist(), strict=True))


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
def describe_sizes(
    rows: Array,
    columns: Array,
    counts: Floats,
    bounds: Array,
    chosen: Array,
    sizes: Floats,
    grey: Floats,
    sums: Floats,
) -> None:
    """Add the features of the `chosen` matrices to `sums`."""
    for matrix in chosen:
        first, last = bounds[matrix], bounds[matrix + 1]
        by_grey, by_size = np.zeros(len(grey)), np.zeros(len(sizes))
        total = energy = high = low = large = large_high = large_low = small = small_high = small_low = 0.0
        for cell in range(np.uint64(first), np.uint64(last)):
            count, level, size = counts[cell], grey[rows[cell]] ** 2, sizes[columns[cell]] ** 2
            by_grey[rows[cell]] += count
            by_size[columns[cell]] += count
            per_level, per_size = count / level, 1 / size
            total += count
            energy += count * count
            high += count * level
            low += per_level
            large += count * size
            large_high += count * level * size
            large_low += per_level * size
            small += count * per_size
            small_high += count * level * per_size
            small_low += per_level * per_size
        emphases = high, low, large, large_high, large_low, small, small_high, small_low
        for index in range(len(emphases)):
            sums[HIGH_GREY + index] += emphases[index] / total
        _, variance, squares = _variance(by_grey, grey, total)
        sums[GREY_NON_UNIFORMITY] += squares / total
        sums[GREY_NON_UNIFORMITY_NORMALIZED] += squares / (total * total)
        sums[GREY_VARIANCE] += variance
        mean, variance, squares = _variance(by_size, sizes, total)
        sums[SIZE_NON_UNIFORMITY] += squares / total
        sums[SIZE_NON_UNIFORMITY_NORMALIZED] += squares / (total * total)
        sums[SIZE_VARIANCE] += variance
        sums[PERCENTAGE] += 1 / mean
        sums[ENTROPY] += entropy(counts[first:last])
        sums[ENERGY] += energy / (total * total)
