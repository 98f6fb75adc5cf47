"""Grey-level co-occurrence features (Haralick et al. 1973), from a list of each matrix's occupied cells."""

import math

import numpy as np

from radlake.features.entropy import entropy
from radlake.features.matrices import Matrices
from radlake.features.mcc import sum_of_mcc
from radlake.imaging.field import Array, Floats
from radlake.jit import kernel, vector_kernel

(
    AUTOCORRELATION, CLUSTER_PROMINENCE, CLUSTER_SHADE, CLUSTER_TENDENCY, CONTRAST, CORRELATION,
    DIFFERENCE_AVERAGE, DIFFERENCE_ENTROPY, DIFFERENCE_VARIANCE, ID, IDM, IDMN, IDN, IMC1, IMC2,
    INVERSE_VARIANCE, JOINT_AVERAGE, JOINT_ENERGY, JOINT_ENTROPY, MCC, MAXIMUM_PROBABILITY, SUM_AVERAGE,
    SUM_ENTROPY, SUM_SQUARES, FEATURE_COUNT,
) = range(25)  # fmt: skip
NAMES = """auto_corr clust_prom clust_shade clust_tend contrast corr diff_avg diff_entr diff_var inv_diff
inv_diff_mom inv_diff_mom_norm inv_diff_norm info_corr1 info_corr2 inv_var joint_avg energy joint_entr mcc
joint_max sum_avg sum_entr joint_var"""
"""IBSI's tags, in the same order."""
ROUNDING_BITS = 1e-13
"""Mutual information below this is rounding error."""


def glcm_features(matrices: Matrices, grey: Array, *, symmetric: bool, with_mcc: bool) -> list[float]:
    """Average the features over the matrices that have pairs; all are NaN if none has.

    Args:
        matrices: Pairs, counted by the ranks of their two voxels.
        grey: The level of each rank, ascending or descending.
        symmetric: Whether a cell stands for itself and its mirror image.
        with_mcc: Whether to compute MCC, the costliest feature.
    """
    sums = np.zeros(FEATURE_COUNT)
    totals = np.zeros((len(matrices.cells.bounds) - 1, 2, len(grey)))
    used = describe_pairs(*matrices.cells, grey, symmetric, sums, totals)
    if with_mcc:
        sums[MCC] = sum_of_mcc(*matrices.cells, totals, len(grey), symmetric)
    features: list[float] = (sums / (used or np.nan)).tolist()
    return features


@kernel
def describe_pairs(
    rows: Array,
    columns: Array,
    counts: Floats,
    bounds: Array,
    grey: Array,
    symmetric: bool,
    sums: Floats,
    totals: Floats,
) -> int:
    """Add each matrix's features, all but MCC, to `sums`, and count the matrices that have pairs.

    `totals` gets the row and column totals, by matrix, then 0 or 1, then rank.
    """
    used, top = 0, grey[1] if grey[1] > grey[-1] else grey[-1]
    tallies, off_diagonal = np.empty(3 * top + 1), 0.5 if symmetric else 1.0
    by_sum, by_difference = tallies[top:], tallies[:top]
    for matrix in range(len(bounds) - 1):
        first, last = bounds[matrix], bounds[matrix + 1]
        if first == last:
            continue
        used += 1
        px, py = totals[matrix, 0, : len(grey)], totals[matrix, 1, : len(grey)]
        for rank in range(len(grey)):
            px[rank] = py[rank] = 0
        for index in range(len(tallies)):
            tallies[index] = 0
        total = energy = largest = 0.0
        for cell in range(np.uint64(first), np.uint64(last)):
            row, column, count = rows[cell], columns[cell], counts[cell]
            px[row] += count
            py[column] += count
            by_sum[np.uint32(grey[row] + grey[column])] += count
            by_difference[np.uint32(abs(grey[row] - grey[column]))] += count
            entry = count * (1.0 if row == column else off_diagonal)
            total += count
            energy += count * entry
            largest = max(largest, entry)
        joint = entropy(counts[first:last])
        if symmetric:
            joint += 1 - by_difference[0] / total  # Splitting a cell in two halves adds one bit.
            for rank in range(len(grey)):
                px[rank] = py[rank] = px[rank] + py[rank]
        sums[JOINT_ENERGY] += energy / total / total
        sums[MAXIMUM_PROBABILITY] += largest / total
        sums[JOINT_ENTROPY] += joint
        of_rows = entropy(px)
        of_columns = of_rows if symmetric else entropy(py)
        mutual = of_rows + of_columns - joint
        if mutual > ROUNDING_BITS:
            sums[IMC1] -= mutual / max(of_rows, of_columns)
            sums[IMC2] += math.sqrt(1 - math.exp(-2 * mutual))
        along_x = _mean_and_variance(px, grey)
        _moments(along_x, along_x if symmetric else _mean_and_variance(py, grey), by_sum, total, sums)
        _differences(by_difference, total, sums)
        sums[SUM_ENTROPY] += entropy(by_sum)
        sums[DIFFERENCE_ENTROPY] += entropy(by_difference)
    return used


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
def _moments(
    x: tuple[float, float], y: tuple[float, float], by_sum: Floats, total: float, sums: Floats
) -> None:
    (mean_x, variance_x), (mean_y, variance_y) = x, y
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
