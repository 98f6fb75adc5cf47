"""Runs of equal grey level (Galloway 1975)."""

import numpy as np

from radlake.features.matrices import TOGETHER, Cells, Matrices, count_into, empty_matrices
from radlake.features.neighbours import Neighbourhood
from radlake.imaging.field import Array
from radlake.jit import kernel

SMALL_BOX = 2**14
"""The voxels of a box for which the lengths of all directions stay in the processor's cache."""


def count_runs(ranks: Array, grid: Array, adjacent: Neighbourhood, parts: Array, height: int) -> Matrices:
    """Count each direction's runs by rank and length; `grid` holds the ranks by flat index.

    Parts are slices, whose four directions are all counted together, so the matrices come out in order.
    """
    lattice, shifts = adjacent.lattice, adjacent.shifts
    matrices = empty_matrices(len(shifts), parts, (height, max(lattice.padded.shape)))
    together = len(shifts) if len(grid) < SMALL_BOX else TOGETHER
    so_far, ended = np.empty(len(grid), np.uint16), np.empty((together, len(grid)), np.uint16)
    for first in range(0, len(shifts), together):
        group = shifts[first : first + together]
        longest = _measure(grid, lattice.stretches, group, so_far, ended)
        cells = Cells(*matrices.cells[:3], matrices.cells.bounds[first:])
        starts = np.arange(0, len(group) * len(grid), len(grid))
        count_into(cells, ranks, lattice.places, ended.ravel(), starts, parts, (height, longest + 1))
    return matrices


@kernel
def _measure(grid: Array, stretches: Array, shifts: Array, so_far: Array, ended: Array) -> int:
    """By direction, give each run's length to its last voxel and 0 to its others; return the greatest."""
    longest = np.uint16(0)
    for direction in range(len(shifts)):
        shift = shifts[direction]
        for stretch in range(len(stretches)):
            start, stop = stretches[stretch, 0], stretches[stretch, 1]
            own, before, after = grid[start:stop], grid[start - shift :], grid[start + shift :]
            reached, earlier, last = so_far[start:], so_far[start - shift :], ended[direction, start:]
            if shift == 1:
                length = np.uint16(0)
                for index in range(len(own)):
                    reached[index] = length = np.uint16(length * (own[index] == before[index]) + 1)
            else:
                for index in range(len(own)):
                    reached[index] = earlier[index] * (own[index] == before[index]) + 1
            for index in range(len(own)):
                length = np.uint16(reached[index] * ((own[index] != after[index]) & (own[index] > 0)))
                last[index] = length
                longest = max(longest, length)
    return int(np.int64(longest))
