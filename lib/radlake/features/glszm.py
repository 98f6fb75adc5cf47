"""Connected zones of equal grey level (Thibault et al. 2009), found in one scan with union-find."""

from functools import cache
from typing import NamedTuple

import numpy as np

from radlake.features.matrices import Matrices, tally
from radlake.features.memo import remembered
from radlake.features.neighbours import Neighbourhood
from radlake.imaging.field import Array, Floats
from radlake.jit import kernel


class Zones(NamedTuple):
    """A region's zones, numbered in the order of their first voxels.

    Attributes:
        of_voxel: Each voxel's zone.
        firsts: Each zone's first voxel.
        sizes: Each zone's number of voxels.
    """

    of_voxel: Array
    firsts: Array
    sizes: Array

    def tally(self, ranks: Array, numbers: Array, parts: Array, height: int) -> tuple[Matrices, Floats]:
        """Count the zones by rank and by a number of each; return also each column's number."""
        columns = np.zeros(int(numbers.max()) + 1, np.uint16)
        distinct = np.zeros(min(len(columns), len(numbers) + 1))
        width = _assign_columns(numbers, columns, distinct)
        bounds = self.firsts.searchsorted(parts.astype(np.uint32))
        matrices = tally(ranks.take(self.firsts), numbers, columns, bounds, (height, width))
        return matrices, distinct[:width]


def find_zones(grid: Array, adjacent: Neighbourhood) -> Zones:
    """Find the zones of a grid of ranks."""
    places = adjacent.lattice.places
    alike = np.zeros(len(grid), np.uint16)
    _mark_alike(grid, adjacent.lattice.stretches, adjacent.shifts, alike)
    to_join, shifts = _joining(adjacent)
    of_voxel, parent, firsts, sizes = (np.empty(len(places) + 1, np.uint32) for _ in range(4))
    labels = _label(places, alike, to_join, shifts, np.empty(len(grid), np.uint32), of_voxel, parent, firsts)
    count = _number(parent[:labels], of_voxel[:-1], firsts, sizes)
    return Zones(of_voxel[:-1], firsts[:count], sizes[:count])


@remembered
def _joining(adjacent: Neighbourhood) -> tuple[Array, Array]:
    """Return the table of neighbours to join, and the shift of each direction after a 0 for none."""
    to_join = _neighbours_to_join(tuple(map(tuple, adjacent.offsets.tolist())))
    return to_join, np.append(0, adjacent.shifts).astype(np.uint32)


@cache
def _neighbours_to_join(offsets: tuple[tuple[int, ...], ...]) -> Array:
    """For each set of like earlier neighbours, pick one of each touching group, which is joined already.

    Returns:
        By the set's bits, the picked directions, counted from 1, in four bits each.
    """
    steps, sets = np.array(offsets), np.arange(2 ** len(offsets))
    touching = (np.abs(steps[:, None] - steps).max(axis=2) <= 1) @ 2 ** np.arange(len(steps))
    grown, picked = np.zeros_like(sets), np.zeros_like(sets)
    for direction, bits in enumerate(touching):
        grown |= (sets >> direction & 1) * bits
    left = sets.copy()
    for direction in range(len(steps)):
        group = left & 1 << direction
        picked = np.where(group, picked << 4 | direction + 1, picked)
        for _ in steps:
            group = grown[group] & sets
        left &= ~group
    return picked.astype(np.uint32)


@kernel
def _assign_columns(numbers: Array, columns: Array, distinct: Floats) -> int:
    """Give a column, from 1, to each number that occurs; list those numbers and count the columns."""
    for index in range(len(numbers)):
        columns[numbers[index]] = 1
    width = 1
    for number in range(1, len(columns)):
        if columns[number]:
            columns[number], distinct[width] = width, number
            width += 1
    return width


@kernel
def _mark_alike(grid: Array, stretches: Array, shifts: Array, alike: Array) -> None:
    """Set bit d where the earlier neighbour in direction d has the voxel's rank."""
    for stretch in range(len(stretches)):
        start, stop = stretches[stretch, 0], stretches[stretch, 1]
        own, bits = grid[start:stop], alike[start:]
        for direction in range(len(shifts)):
            before, bit = grid[start - shifts[direction] :], np.uint16(1 << direction)
            for index in range(len(own)):
                bits[index] |= bit * (own[index] == before[index])


@kernel
def _label(
    places: Array,
    alike: Array,
    to_join: Array,
    shifts: Array,
    grid: Array,
    labels: Array,
    parent: Array,
    firsts: Array,
) -> int:
    """Give each voxel a like neighbour's label or a new one, and join labels that meet by Rem's algorithm."""
    fresh = np.uint32(0)
    for voxel in range(len(places)):
        place = places[voxel]
        picked = to_join[alike[place]]
        grid[place] = parent[fresh] = fresh
        firsts[fresh] = voxel
        fresh = np.uint32(fresh + (picked == 0))
        labels[voxel] = grid[place] = label = grid[np.uint32(place - shifts[picked & 15])]
        while picked > 15:
            picked = np.uint32(picked >> 4)
            one, other = label, grid[np.uint32(place - shifts[picked & 15])]
            while parent[one] != parent[other]:
                if parent[one] < parent[other]:
                    one, other = other, one
                above = parent[one]
                parent[one] = parent[other]
                one = above
    return int(np.int64(fresh))


@kernel
def _number(parent: Array, labels: Array, firsts: Array, sizes: Array) -> int:
    """Replace labels by the numbers of their zones. A label's parent is never later than itself."""
    count = np.uint32(0)
    for label in range(len(parent)):
        above = parent[label]
        parent[label] = count
        parent[label] = parent[above]
        firsts[count], sizes[count] = firsts[label], 0
        count = np.uint32(count + (above == label))
    for voxel in range(len(labels)):
        labels[voxel] = zone = parent[labels[voxel]]
        sizes[zone] += 1
    return int(np.int64(count))
