"""Neighbourhood grey-tone difference features (Amadasun and King 1989)."""

import numpy as np

from radlake.features.binning import Binned
from radlake.features.neighbours import Neighbourhood
from radlake.imaging.field import Array, Floats
from radlake.jit import kernel, vector_kernel

FLAT_COARSENESS = 1e6


def ngtdm_features(binned: Binned, neighbourhood: Neighbourhood) -> list[float]:
    """Return Busyness, Coarseness, Complexity, Contrast and Strength; a zero denominator gives 0."""
    count = neighbourhood.table.shape[1]
    differences, totals = np.zeros(len(binned.grey)), np.zeros(count + 1, np.int64)
    _sum_differences(
        binned.levels, binned.ranks, neighbourhood.table, neighbourhood.counts, totals, differences
    )
    grey, shares, differences = (
        binned.grey[1:].astype(np.float64),
        binned.histogram[1:] / count,
        differences[1:],
    )
    busy, complexity, contrast, strength = _sum_over_pairs(grey, shares, grey * shares, shares * differences)
    weighted, total, occupied = float(shares @ differences), float(differences.sum()), binned.occupied
    return [
        weighted / busy if busy else 0.0,
        1 / weighted if weighted else FLAT_COARSENESS,
        complexity / count,
        contrast * total / count / (occupied * (occupied - 1)) if occupied > 1 else 0.0,
        strength / total if total else 0.0,
    ]


@kernel
def _sum_differences(
    levels: Array, ranks: Array, table: Array, counts: Floats, totals: Array, differences: Floats
) -> None:
    """Sum, by rank, how far each voxel's level is from the mean of its neighbours."""
    for voxel in range(table.shape[1]):
        level, total = levels[voxel], totals[voxel]
        for direction in range(table.shape[0]):
            other = table[direction, voxel]
            total += levels[other]
            totals[other] += level
        if counts[voxel]:
            differences[ranks[voxel]] += abs(level - total / counts[voxel])


@vector_kernel
def _sum_over_pairs(
    grey: Floats, shares: Floats, weighted_grey: Floats, weighted_differences: Floats
) -> tuple[float, float, float, float]:
    busy = complexity = contrast = strength = 0.0
    for i in range(len(grey)):
        for j in range(i):
            gap, both = grey[i] - grey[j], shares[i] + shares[j]
            busy += abs(weighted_grey[i] - weighted_grey[j])
            complexity += gap * (weighted_differences[i] + weighted_differences[j]) / both
            contrast += shares[i] * shares[j] * gap * gap
            strength += both * gap * gap
    return 2 * busy, 2 * complexity, 2 * contrast, 2 * strength
