"""Grey-level size-zone features (Thibault et al. 2009); zones are found by union-find."""

import numpy as np

from radlake.features import sizes
from radlake.features.binning import Binned
from radlake.features.neighbours import Links, Neighbourhood
from radlake.imaging.field import Array, Floats
from radlake.jit import kernel

_ORDER = np.array([
    sizes.GREY_NON_UNIFORMITY, sizes.GREY_NON_UNIFORMITY_NORMALIZED, sizes.GREY_VARIANCE, sizes.HIGH_GREY,
    sizes.LARGE, sizes.LARGE_HIGH_GREY, sizes.LARGE_LOW_GREY, sizes.LOW_GREY, sizes.SIZE_NON_UNIFORMITY,
    sizes.SIZE_NON_UNIFORMITY_NORMALIZED, sizes.SMALL, sizes.SMALL_HIGH_GREY, sizes.SMALL_LOW_GREY,
    sizes.ENTROPY, sizes.PERCENTAGE, sizes.SIZE_VARIANCE,
])  # fmt: skip


def glszm_features(binned: Binned, adjacent: Neighbourhood, links: Links) -> Floats:
    """Describe the connected zones of equal grey level."""
    count = adjacent.table.shape[1]
    zone_sizes = np.zeros(count, np.uint32)
    _find_zones(adjacent.table, *links, np.arange(count, dtype=np.uint32), zone_sizes)
    return sizes.tallied_features(zone_sizes, binned).take(_ORDER)


@kernel
def _find_zones(table: Array, voxels: Array, bounds: Array, parent: Array, zone_sizes: Array) -> None:
    """Give each zone's size to its first voxel, joining zones by Rem's algorithm."""
    for direction in range(len(table)):
        row = table[direction]
        for voxel in voxels[bounds[direction] : bounds[direction + 1]]:
            one, other = voxel, row[voxel]
            while parent[one] != parent[other]:
                if parent[one] < parent[other]:
                    one, other = other, one
                above = parent[one]
                parent[one] = parent[other]
                one = above
    for voxel in range(len(parent)):
        root = parent[voxel] = parent[parent[voxel]]
        zone_sizes[root] += 1
