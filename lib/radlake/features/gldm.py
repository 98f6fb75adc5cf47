"""Grey-level dependence features (Sun and Wee 1983)."""

import numpy as np

from radlake.features import sizes
from radlake.features.binning import Binned
from radlake.features.neighbours import Links, Neighbourhood
from radlake.imaging.field import Array, Floats
from radlake.jit import kernel

_ORDER = np.array([
    sizes.ENTROPY, sizes.SIZE_NON_UNIFORMITY, sizes.SIZE_NON_UNIFORMITY_NORMALIZED, sizes.SIZE_VARIANCE,
    sizes.GREY_NON_UNIFORMITY, sizes.GREY_VARIANCE, sizes.HIGH_GREY, sizes.LARGE, sizes.LARGE_HIGH_GREY,
    sizes.LARGE_LOW_GREY, sizes.LOW_GREY, sizes.SMALL, sizes.SMALL_HIGH_GREY, sizes.SMALL_LOW_GREY,
])  # fmt: skip


def gldm_features(binned: Binned, neighbourhood: Neighbourhood, links: Links) -> Floats:
    """Describe the voxels by dependence: one plus the number of their links."""
    dependence = np.ones(neighbourhood.table.shape[1], np.uint32)
    _count_links(neighbourhood.table, *links, dependence)
    return sizes.tallied_features(dependence, binned).take(_ORDER)


@kernel
def _count_links(table: Array, voxels: Array, bounds: Array, dependence: Array) -> None:
    for direction in range(len(table)):
        row = table[direction]
        for voxel in voxels[bounds[direction] : bounds[direction + 1]]:
            dependence[voxel] += 1
            dependence[row[voxel]] += 1
