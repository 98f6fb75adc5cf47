"""Neighbourhood grey-tone difference features (Amadasun and King 1989)."""

import numpy as np

from radlake.features.binning import Binned
from radlake.features.neighbours import Neighbourhood
from radlake.imaging.field import Array, Floats
from radlake.jit import kernel, vector_kernel

NAMES = ("busyness", "coarseness", "complexity", "contrast", "strength")
FLAT_COARSENESS = 1e6


def tone_differences(binned: Binned, grid: Array, near: Neighbourhood, parts: Array) -> tuple[Floats, Floats]:
    """Compare each voxel that has neighbours with their mean level; `grid` holds levels by flat index.

    Returns:
        The number of such voxels and the sum of their absolute differences, each by part and rank.
    """
    shape = len(parts) - 1, len(binned.grey)
    voxels, differences = np.zeros(shape), np.zeros(shape)
    totals, places = near.sums(grid, int(binned.grey[-1])), near.lattice.places
    _sum_differences(binned.levels, binned.ranks, places, totals, near.counts, parts, voxels, differences)
    return voxels, differences


def ngtdm_features(voxels: Floats, differences: Floats, grey: Array) -> dict[str, float]:
    """Average the features over the parts that have voxels; all are NaN if none has."""
    sums, used = np.zeros(len(NAMES)), voxels.sum(axis=1).nonzero()[0].tolist()
    for part in used:
        describe_tones(voxels[part], differences[part], grey, sums)
    return dict(zip(NAMES, (sums / (len(used) or np.nan)).tolist(), strict=True))


@kernel
def describe_tones(voxels: Floats, differences: Floats, grey: Array, sums: Floats) -> None:
    """Add one matrix's features to `sums`, in the order of `NAMES`; a zero denominator gives 0."""
    count = weighted = total = 0.0
    for rank in range(len(grey)):
        count += voxels[rank]
    present, occupied = np.zeros((4, len(grey))), 0
    for rank in range(len(grey)):
        share = voxels[rank] / count
        present[0, occupied], present[1, occupied] = grey[rank], share
        present[2, occupied], present[3, occupied] = grey[rank] * share, differences[rank] * share
        weighted += differences[rank] * share
        total += differences[rank]
        occupied += share > 0
    busy, complexity, contrast, strength = _sum_over_pairs(
        present[0, :occupied], present[1], present[2], present[3]
    )
    sums[0] += weighted / busy if busy else 0.0
    sums[1] += 1 / weighted if weighted else FLAT_COARSENESS
    sums[2] += complexity / count
    sums[3] += contrast * total / count / (occupied * (occupied - 1)) if occupied > 1 else 0.0
    sums[4] += strength / total if total else 0.0


@kernel
def _sum_differences(
    levels: Array,
    ranks: Array,
    places: Array,
    totals: Array,
    counts: Array,
    parts: Array,
    voxels: Floats,
    differences: Floats,
) -> None:
    for part in range(len(parts) - 1):
        for voxel in range(np.uint64(parts[part]), np.uint64(parts[part + 1])):
            place = places[voxel]
            if counts[place]:
                voxels[part, ranks[voxel]] += 1
                differences[part, ranks[voxel]] += abs(levels[voxel] - totals[place] / counts[place])


@vector_kernel
def _sum_over_pairs(
    grey: Floats, shares: Floats, weighted_grey: Floats, weighted_differences: Floats
) -> tuple[float, float, float, float]:
    busy = complexity = contrast = strength = 0.0
    for i in range(len(grey)):
        for j in range(i):
            gap, both = abs(grey[i] - grey[j]), shares[i] + shares[j]
            busy += abs(weighted_grey[i] - weighted_grey[j])
            complexity += gap * (weighted_differences[i] + weighted_differences[j]) / both
            contrast += shares[i] * shares[j] * gap * gap
            strength += both * gap * gap
    return 2 * busy, 2 * complexity, 2 * contrast, 2 * strength
