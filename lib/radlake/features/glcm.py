"""Grey-level co-occurrence features (Haralick et al. 1973), from a list of each matrix's occupied cells."""

import math

import numpy as np

from radlake.features.binning import Binned
from radlake.features.entropy import entropy
from radlake.features.mcc import maximal_correlation
from radlake.features.neighbours import Neighbourhood
from radlake.imaging.field import Array, Floats
from radlake.jit import kernel, vector_kernel

(
    AUTOCORRELATION, CLUSTER_PROMINENCE, CLUSTER_SHADE, CLUSTER_TENDENCY, CONTRAST, CORRELATION,
    DIFFERENCE_AVERAGE, DIFFERENCE_ENTROPY, DIFFERENCE_VARIANCE, ID, IDM, IDMN, IDN, IMC1, IMC2,
    INVERSE_VARIANCE, JOINT_AVERAGE, JOINT_ENERGY, JOINT_ENTROPY, MCC, MAXIMUM_PROBABILITY, SUM_AVERAGE,
    SUM_ENTROPY, SUM_SQUARES, FEATURE_COUNT,
) = range(25)  # fmt: skip
ROUNDING_BITS = 1e-13
"""Mutual information below this is rounding error."""


def glcm_features(
    binned: Binned, neighbourhood: Neighbourhood, *, symmetric: bool, weights: Floats | None, with_mcc: bool
) -> Floats:
    """Average the features over the directions that have pairs; all are NaN if none has.

    Args:
        binned: The grey levels.
        neighbourhood: The directions.
        symmetric: Whether a pair counts in both orders.
        weights: If given, the directions' matrices are summed with these weights into one.
        with_mcc: Whether to compute MCC, the costliest feature.
    """
    table, side = neighbourhood.table, len(binned.grey)
    group = 1 if weights is None else len(table)
    weights = np.ones(len(table)) if weights is None else weights
    matrix, sums = np.zeros(side * side), np.zeros(FEATURE_COUNT)
    used = _accumulate(binned.ranks, binned.grey, table, weights, group, symmetric, with_mcc, matrix, sums)
    return sums / used if used else np.full(FEATURE_COUNT, np.nan)


@kernel
def _accumulate(
    ranks: Array,
    grey: Array,
    table: Array,
    weights: Floats,
    group: int,
    symmetric: bool,
    with_mcc: bool,
    matrix: Floats,
    sums: Floats,
) -> int:
    """Add the features of each group of directions to `sums`, and count the groups that have pairs."""
    room = min(len(matrix), group * len(ranks)) + 1
    cells = np.empty(room, np.uint32)
    used = 0
    for first in range(0, len(table), group):
        part = slice(first, first + group)
        listed = _count(ranks, table[part], weights[part], symmetric, len(grey), matrix, cells)
        rows, columns, counts = _collect(cells[:listed], len(grey), matrix)
        if len(counts):
            used += 1
            px, py = _describe(rows, columns, counts, grey, symmetric, sums)
            if with_mcc:
                sums[MCC] += maximal_correlation(rows, columns, counts, px, py, symmetric)
    return used


@kernel
def _count(
    ranks: Array, table: Array, weights: Floats, symmetric: bool, side: int, matrix: Floats, cells: Array
) -> int:
    """Count pairs, listing each cell as row << 16 | column when first met; symmetry uses the upper half."""
    listed = np.uint64(0)
    for direction in range(len(table)):
        neighbours, weight = table[direction], weights[direction]
        for voxel in range(len(neighbours) if weight > 0 else 0):
            row, column = np.int64(ranks[voxel]), np.int64(ranks[neighbours[voxel]])
            if symmetric:
                row, column = min(row, column), max(row, column)
            cell = np.uint64(row * side + column)
            before = matrix[cell]
            matrix[cell] = before + weight
            cells[listed] = row << 16 | column
            listed += np.uint64(before == 0)
    return int(listed)


@kernel
def _collect(cells: Array, side: int, matrix: Floats) -> tuple[Array, Array, Floats]:
    """Empty the listed cells, returning those whose two voxels both lie in the region."""
    rows, columns = np.empty(len(cells), np.uint32), np.empty(len(cells), np.uint32)
    counts, kept = np.empty(len(cells)), np.uint64(0)
    for packed in cells:
        row, column = packed >> 16, packed & 0xFFFF
        cell = np.uint64(row * side + column)
        rows[kept], columns[kept], counts[kept] = row, column, matrix[cell]
        matrix[cell] = 0
        kept += np.uint64((row > 0) & (column > 0))
    return rows[:kept], columns[:kept], counts[:kept]


@kernel
def _describe(
    rows: Array, columns: Array, counts: Floats, grey: Array, symmetric: bool, sums: Floats
) -> tuple[Floats, Floats]:
    """Add one matrix's features, all but MCC, to `sums`, and return its row and column totals."""
    top = grey[-1]
    px, py, by_sum, by_difference = (
        np.zeros(len(grey)),
        np.zeros(len(grey)),
        np.zeros(2 * top + 1),
        np.zeros(top),
    )
    total = energy = largest = 0.0
    off_diagonal = 0.5 if symmetric else 1.0
    for cell in range(len(counts)):
        row, column, count = rows[cell], columns[cell], counts[cell]
        px[row] += count
        py[column] += count
        by_sum[np.uint32(grey[row] + grey[column])] += count
        by_difference[np.uint32(abs(grey[row] - grey[column]))] += count
        entry = count * (1.0 if row == column else off_diagonal)
        total += count
        energy += count * entry
        largest = max(largest, entry)
    joint_entropy = entropy(counts)
    if symmetric:
        joint_entropy += 1 - by_difference[0] / total  # Splitting a cell in two halves adds one bit.
        for rank in range(len(grey)):
            px[rank] = py[rank] = px[rank] + py[rank]
    sums[JOINT_ENERGY] += energy / total / total
    sums[MAXIMUM_PROBABILITY] += largest / total
    _information(joint_entropy, entropy(px), entropy(py), sums)
    _moments(px, py, by_sum, grey, total, sums)
    _differences(by_difference, total, sums)
    return px, py


@kernel
def _information(joint: float, of_rows: float, of_columns: float, sums: Floats) -> None:
    sums[JOINT_ENTROPY] += joint
    mutual = of_rows + of_columns - joint
    if mutual > ROUNDING_BITS:
        sums[IMC1] -= mutual / max(of_rows, of_columns)
        sums[IMC2] += math.sqrt(1 - math.exp(-2 * mutual))


@kernel
def _mean_and_variance(counts: Floats, grey: Array) -> tuple[float, float]:
    total = mean = variance = 0.0
    for rank in range(len(grey)):
        total += counts[rank]
    for rank in range(len(grey)):
        mean += counts[rank] / total * grey[rank]
    for rank in range(len(grey)):
        variance += counts[rank] * (grey[rank] - mean) ** 2
    return mean, variance / total


@vector_kernel
def _moments(px: Floats, py: Floats, by_sum: Floats, grey: Array, total: float, sums: Floats) -> None:
    mean_x, variance_x = _mean_and_variance(px, grey)
    mean_y, variance_y = _mean_and_variance(py, grey)
    second = third = fourth = 0.0
    for level_sum in range(len(by_sum)):
        centred = level_sum - (mean_x + mean_y)
        weighted = by_sum[level_sum] * centred * centred
        second += weighted
        third += weighted * centred
        fourth += weighted * centred * centred
    covariance = (second / total - variance_x - variance_y) / 2
    spread = math.sqrt(variance_x * variance_y)
    sums[AUTOCORRELATION] += covariance + mean_x * mean_y
    sums[CLUSTER_PROMINENCE] += fourth / total
    sums[CLUSTER_SHADE] += third / total
    sums[CLUSTER_TENDENCY] += second / total
    sums[CORRELATION] += covariance / spread if spread > 0 else 1.0
    sums[JOINT_AVERAGE] += mean_x
    sums[SUM_AVERAGE] += mean_x + mean_y
    sums[SUM_ENTROPY] += entropy(by_sum)
    sums[SUM_SQUARES] += variance_x


@kernel
def _differences(by_difference: Floats, total: float, sums: Floats) -> None:
    top = len(by_difference)
    mean = 0.0
    for difference in range(top):
        mean += by_difference[difference] * difference
    mean /= total
    for difference in range(top):
        share = by_difference[difference] / total
        if share > 0:
            square = difference * difference
            sums[CONTRAST] += share * square
            sums[DIFFERENCE_VARIANCE] += share * (difference - mean) ** 2
            sums[ID] += share / (1 + difference)
            sums[IDM] += share / (1 + square)
            sums[IDMN] += share * top * top / (top * top + square)
            sums[IDN] += share * top / (top + difference)
            sums[INVERSE_VARIANCE] += share / square if difference else 0.0
    sums[DIFFERENCE_AVERAGE] += mean
    sums[DIFFERENCE_ENTROPY] += entropy(by_difference)
