"""Texture matrices as lists of their occupied cells: counting them, and merging slices and directions.

Every texture family but the NGTDM counts things by grey level (the row) and one other number (the column).
"""

from typing import NamedTuple

import numpy as np

from radlake.imaging.field import Array, Floats
from radlake.jit import kernel

TOGETHER = 4
"""Counting this many directions in one loop reads each voxel's rank and place once for all."""
_UNSHIFTED = np.zeros(1, np.int64)


class Cells(NamedTuple):
    """The occupied cells of several matrices.

    Attributes:
        rows: Each cell's row, a rank as in `Binned`.
        columns: Each cell's column, counted from 1.
        counts: Each cell's content.
        bounds: Matrix m has the cells from bounds[m] up to bounds[m + 1].
    """

    rows: Array
    columns: Array
    counts: Floats
    bounds: Array

    @classmethod
    def room_for(cls, cells: int, matrices: int) -> "Cells":
        """Allocate, with one spare cell, since kernels write a cell before they know whether to keep it."""
        rows, columns = np.empty(cells + 1, np.uint32), np.empty(cells + 1, np.uint32)
        return cls(rows, columns, np.empty(cells + 1), np.zeros(matrices + 1, np.int64))


class Matrices(NamedTuple):
    """One matrix for each part of a region (a slice, or the whole) and, within it, each direction.

    Attributes:
        cells: Their content.
        shape: The number of parts, directions, rows and columns.
    """

    cells: Cells
    shape: tuple[int, int, int, int]

    def merged(
        self, *, parts: bool = False, directions: bool = False, weights: Floats | None = None
    ) -> "Matrices":
        """Add up the parts, the directions or both, with a weight for each direction if given."""
        old_parts, old_directions, height, width = self.shape
        shape = (1 if parts else old_parts, 1 if directions else old_directions, height, width)
        if shape == self.shape:
            return self
        members = np.arange(old_parts * old_directions).reshape(old_parts, old_directions)
        members = np.ascontiguousarray(
            (members if directions else members.T).reshape(shape[0] * shape[1], -1)
        )
        factors = np.ones(members.size) if weights is None else np.tile(weights, old_parts)
        merged = Cells.room_for(int(self.cells.bounds[-1]), len(members))
        _merge(*self.cells, members, factors, width, np.zeros(height * width), *merged)
        return Matrices(merged, shape)


def tally(
    ranks: Array,
    places: Array,
    grid: Array,
    parts: Array,
    size: tuple[int, int],
    *,
    shifts: Array = _UNSHIFTED,
    symmetric: bool = False,
) -> Matrices:
    """Count things by their rank and by the column that a grid holds for them; column 0 is not counted.

    Args:
        ranks: Each thing's row.
        places: Each thing's index in `grid`.
        grid: Columns, of 16 bits.
        parts: Part p has the things from parts[p] up to parts[p + 1].
        size: The number of rows and of columns, 0 included.
        shifts: For each direction, what is added to `places`. By default there is one, with nothing added.
        symmetric: Whether a cell and its mirror image are counted together, in the upper half.
    """
    matrices = empty_matrices(len(shifts), parts, size)
    count_into(matrices.cells, ranks, places, grid, shifts, parts, size, symmetric=symmetric)
    return matrices


def empty_matrices(directions: int, parts: Array, size: tuple[int, int]) -> Matrices:
    """Allocate matrices for `count_into` to fill."""
    count = len(parts) - 1
    cells = Cells.room_for(directions * min(int(parts[-1]), count * size[0] * size[1]), count * directions)
    return Matrices(cells, (count, directions, *size))


def count_into(
    cells: Cells,
    ranks: Array,
    places: Array,
    grid: Array,
    shifts: Array,
    parts: Array,
    size: tuple[int, int],
    *,
    symmetric: bool = False,
) -> None:
    """Count as `tally` does, appending to the cells from their first bound on."""
    area = size[0] * size[1]
    scratch = np.zeros((TOGETHER if area < 2 * len(ranks) else 1, area), np.uint32)
    _count(ranks, places, grid, shifts, parts, *size, symmetric, scratch, *cells)


@kernel
def _count(
    ranks: Array,
    places: Array,
    grid: Array,
    shifts: Array,
    parts: Array,
    height: int,
    width: int,
    symmetric: bool,
    scratch: Array,
    rows: Array,
    columns: Array,
    counts: Floats,
    bounds: Array,
) -> None:
    for part in range(len(parts) - 1):
        own, where = ranks[parts[part] : parts[part + 1]], places[parts[part] :]
        is_small = height * width < 2 * len(own)
        for direction in range(len(shifts)):
            first, matrix = bounds[part * len(shifts) + direction], scratch[direction % TOGETHER * is_small]
            if is_small:
                if direction % TOGETHER == 0:
                    _count_together(own, where, grid, shifts[direction:], width, scratch)
                listed = _list_occupied(matrix, height, width, symmetric, rows[first:], columns[first:])
            else:
                shifted = grid[shifts[direction] :]
                listed = _list_while_counting(
                    own, where, shifted, width, symmetric, matrix, rows[first:], columns[first:]
                )
            kept = np.uint64(first)
            for index in range(np.uint64(first), np.uint64(first + listed)):
                row, column = rows[index], columns[index]
                cell = np.uint64(row * width + column)
                rows[kept], columns[kept], counts[kept] = row, column, matrix[cell]
                matrix[cell] = 0
                kept += np.uint64((row > 0) & (column > 0))
            bounds[part * len(shifts) + direction + 1] = kept


@kernel
def _count_together(
    ranks: Array, places: Array, grid: Array, shifts: Array, width: int, scratch: Array
) -> None:
    """Count the next four directions, or as many as are left, each in its own scratch matrix."""
    if len(shifts) >= TOGETHER:
        a, b, c, d = grid[shifts[0] :], grid[shifts[1] :], grid[shifts[2] :], grid[shifts[3] :]
        of_a, of_b, of_c, of_d = scratch[0], scratch[1], scratch[2], scratch[3]
        for thing in range(len(ranks)):
            row, place = np.uint64(ranks[thing] * width), places[thing]
            of_a[row + np.uint64(a[place])] += 1
            of_b[row + np.uint64(b[place])] += 1
            of_c[row + np.uint64(c[place])] += 1
            of_d[row + np.uint64(d[place])] += 1
        return
    for direction in range(len(shifts)):
        a, of_a = grid[shifts[direction] :], scratch[direction]
        for thing in range(len(ranks)):
            of_a[np.uint64(ranks[thing] * width + a[places[thing]])] += 1


@kernel
def _list_occupied(
    scratch: Array, height: int, width: int, symmetric: bool, rows: Array, columns: Array
) -> int:
    """Suits a matrix that is small beside the number of things."""
    listed = np.uint64(0)
    for row in range(height):
        for column in range(row if symmetric else 0, width):
            cell, mirror = np.uint64(row * width + column), np.uint64(column * width + row)
            if symmetric and column > row:
                scratch[cell] += scratch[mirror]
                scratch[mirror] = 0
            rows[listed], columns[listed] = row, column
            listed += np.uint64(scratch[cell] > 0)
    return int(np.int64(listed))


@kernel
def _list_while_counting(
    ranks: Array,
    places: Array,
    grid: Array,
    width: int,
    symmetric: bool,
    scratch: Array,
    rows: Array,
    columns: Array,
) -> int:
    """Suits a matrix that is mostly empty."""
    listed = np.uint64(0)
    for thing in range(len(ranks)):
        row, column = np.int64(ranks[thing]), np.int64(grid[places[thing]])
        if symmetric:
            row, column = min(row, column), max(row, column)
        cell = np.uint64(row * width + column)
        before = scratch[cell]
        scratch[cell] = before + 1
        # Writing every cell and advancing only on a new one avoids an unpredictable branch.
        rows[listed], columns[listed] = row, column
        listed += np.uint64(before == 0)
    return int(np.int64(listed))


@kernel
def _merge(
    old_rows: Array,
    old_columns: Array,
    old_counts: Floats,
    old_bounds: Array,
    members: Array,
    factors: Floats,
    width: int,
    scratch: Floats,
    rows: Array,
    columns: Array,
    counts: Floats,
    bounds: Array,
) -> None:
    listed = np.uint64(0)
    for group in range(len(members)):
        first = listed
        for member in members[group]:
            if factors[member] > 0:
                for index in range(np.uint64(old_bounds[member]), np.uint64(old_bounds[member + 1])):
                    rows[listed], columns[listed] = old_rows[index], old_columns[index]
                    cell = np.uint64(old_rows[index] * width + old_columns[index])
                    listed += np.uint64(scratch[cell] == 0)
                    scratch[cell] += factors[member] * old_counts[index]
        for index in range(first, listed):
            cell = np.uint64(rows[index] * width + columns[index])
            counts[index], scratch[cell] = scratch[cell], 0
        bounds[group + 1] = listed
