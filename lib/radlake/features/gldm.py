"""The dependence of voxels on neighbours of like grey level (Sun and Wee 1983)."""

import numpy as np

from radlake.features.neighbours import STRETCH_VOXELS, Neighbourhood
from radlake.imaging.field import Array
from radlake.jit import kernel

TOP_LEVEL = 2**16 - 1


def dependences(grid: Array, near: Neighbourhood, tolerance: int) -> Array:
    """Return, by flat index, one plus the number of neighbours whose level is within `tolerance`."""
    dependence = np.zeros(len(grid), np.uint16)
    stretches, longest = near.lattice.stretches, near.lattice.padded.shape[2] + STRETCH_VOXELS
    lowest, spread = np.empty(longest, np.uint16), np.empty(longest, np.uint16)
    _count(grid, stretches, near.shifts, min(tolerance, TOP_LEVEL), lowest, spread, dependence)
    return dependence


@kernel
def _count(
    grid: Array,
    stretches: Array,
    shifts: Array,
    tolerance: int,
    lowest: Array,
    spread: Array,
    dependence: Array,
) -> None:
    for stretch in range(len(stretches)):
        start, stop = stretches[stretch, 0], stretches[stretch, 1]
        own, found = grid[start:stop], dependence[start:]
        for index in range(len(own)):
            below = min(np.uint16(own[index] - 1), np.uint16(tolerance))
            above = min(np.uint16(TOP_LEVEL - own[index]), np.uint16(tolerance))
            lowest[index], spread[index], found[index] = own[index] - below, below + above, 1
        for shift in shifts:
            before, after = grid[start - shift :], grid[start + shift :]
            for index in range(len(own)):
                # A level below the lowest wraps around to a large number, so one comparison checks both ends.
                found[index] += np.uint16(np.uint16(before[index] - lowest[index]) <= spread[index])
                found[index] += np.uint16(np.uint16(after[index] - lowest[index]) <= spread[index])
