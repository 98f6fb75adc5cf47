"""Kernels that count each window's texture matrices, and describe them as a whole region's are.

Each takes `windows`, ranks by window and voxel with 0 outside the region; `grey`, the level of each rank;
`table`, as from `Windows.neighbours`; and `results`, zeros by window and feature.
"""

import numpy as np

from radlake.features.glcm import MCC, describe_pairs
from radlake.features.mcc import sum_of_mcc
from radlake.features.ngtdm import describe_tones
from radlake.features.sizes import describe_sizes
from radlake.imaging.field import Array, Floats
from radlake.jit import kernel

Matrix = tuple[Floats, Array, Array, Floats]
"""A dense matrix of zeros to count in, and room for the rows, columns and counts of its occupied cells."""


@kernel
def _matrix(height: int, width: int, cells: int) -> Matrix:
    rows, columns = np.empty(cells + 1, np.uint32), np.empty(cells + 1, np.uint32)
    return np.zeros((height, width)), rows, columns, np.empty(cells + 1)


@kernel
def _add(matrix: Matrix, listed: int, row: int, column: int, weight: float) -> int:
    """Count in a cell, and return the number of occupied cells."""
    dense, rows, columns, _ = matrix
    before = dense[row, column]
    dense[row, column] = before + weight
    rows[np.uint64(listed)], columns[np.uint64(listed)] = row, column
    return listed + int(before == 0)


@kernel
def _collect(matrix: Matrix, first: int, listed: int) -> int:
    """Keep the cells from `first` on that lie beyond row and column 0, and zero the dense matrix.

    Returns:
        Where the kept cells end.
    """
    dense, rows, columns, counts = matrix
    kept = np.uint64(first)
    for cell in range(np.uint64(first), np.uint64(listed)):
        row, column = rows[cell], columns[cell]
        rows[kept], columns[kept], counts[kept] = row, column, dense[row, column]
        dense[row, column] = 0
        kept += np.uint64((row > 0) & (column > 0))
    return int(np.int64(kept))


@kernel
def _renumber(window: Array, grey: Array, numbers: Array, ranks: Array, own_grey: Array) -> Array:
    """Rank a window's own levels into `ranks`, which keeps its matrices small, and return those levels.

    The region's top level is always among them, because some features are scaled by it.
    """
    numbers[:] = 0
    for rank in window:
        numbers[rank] = 1
    numbers[0], numbers[-1], count = 0, 1, 1
    for rank in range(1, len(grey)):
        own_grey[count] = grey[rank]
        present = numbers[rank]
        numbers[rank] = count
        count += present
    for voxel in range(len(window)):
        ranks[voxel] = numbers[window[voxel]]
    return own_grey[:count]


@kernel
def _room(windows: Array, grey: Array) -> tuple[Array, Array, Array]:
    """Allocate what `_renumber` fills. The ranks end in a 0 that stands for all beyond the window."""
    size = windows.shape[1]
    return np.zeros(len(grey), np.int64), np.zeros(size + 1, np.uint32), np.zeros(size + 3, grey.dtype)


@kernel
def co_occurrences(
    windows: Array,
    grey: Array,
    table: Array,
    weights: Floats,
    group: int,
    symmetric: bool,
    with_mcc: bool,
    results: Floats,
) -> None:
    """Average the GLCM features over groups of directions, each group's matrices summed with `weights`."""
    numbers, ranks, own_grey = _room(windows, grey)
    side = min(len(grey), len(own_grey))
    matrix, pairs = _matrix(side, side, len(table) * len(ranks)), [_pairs(following) for following in table]
    bounds, totals = np.zeros(len(table) // group + 1, np.int64), np.zeros((len(table) // group, 2, side))
    _, rows, columns, counts = matrix
    for index in range(len(windows)):
        levels, sums = _renumber(windows[index], grey, numbers, ranks, own_grey), results[index]
        for number in range(len(totals)):
            listed = bounds[number]
            for direction in range(number * group, (number + 1) * group):
                if weights[direction] > 0:
                    listed = _count_pairs(
                        matrix, listed, ranks, pairs[direction], weights[direction], symmetric
                    )
            bounds[number + 1] = _collect(matrix, bounds[number], listed)
        used = describe_pairs(rows, columns, counts, bounds, levels, symmetric, sums, totals)
        if with_mcc:
            sums[MCC] = sum_of_mcc(rows, columns, counts, bounds, totals, len(levels), symmetric)
        for feature in range(len(sums)):
            sums[feature] /= used


@kernel
def _pairs(following: Array) -> Array:
    """List the voxels whose neighbour lies in the window, each beside that neighbour."""
    pairs, count = np.empty((len(following), 2), np.uint32), 0
    for voxel in range(len(following)):
        pairs[count, 0], pairs[count, 1] = voxel, following[voxel]
        count += following[voxel] < len(following)
    return pairs[:count]


@kernel
def _count_pairs(
    matrix: Matrix, listed: int, ranks: Array, pairs: Array, weight: float, symmetric: bool
) -> int:
    """Count even the pairs that leave the region, which avoids an unpredictable branch."""
    for pair in range(len(pairs)):
        row, column = ranks[pairs[pair, 0]], ranks[pairs[pair, 1]]
        if symmetric:
            row, column = min(row, column), max(row, column)
        listed = _add(matrix, listed, row, column, weight)
    return listed


@kernel
def _describe_sizes(matrix: Matrix, listed: int, levels: Array, sums: Floats) -> None:
    (_, rows, columns, counts), bounds, chosen = matrix, np.zeros(2, np.int64), np.zeros(1, np.int64)
    bounds[1] = _collect(matrix, bounds[0], listed)
    sizes = np.arange(columns[: bounds[1]].max() + 1.0)
    describe_sizes(rows, columns, counts, bounds, chosen, sizes, levels.astype(np.float64), sums)


@kernel
def runs(windows: Array, grey: Array, table: Array, weights: Floats, group: int, results: Floats) -> None:
    """Average the GLRLM features likewise, over the directions in which some line meets two voxels."""
    numbers, ranks, own_grey = _room(windows, grey)
    matrix = _matrix(min(len(grey), len(own_grey)), len(ranks), group * len(ranks))
    lengths, met = np.empty(len(ranks), np.uint32), np.empty(len(ranks), np.uint32)
    for index in range(len(windows)):
        levels, sums, used = _renumber(windows[index], grey, numbers, ranks, own_grey), results[index], 0
        for first in range(0, len(table), group):
            listed = 0
            for direction in range(first, first + group):
                following = table[direction]
                if _measure_runs(ranks, following, lengths, met):
                    for voxel in range(len(following)):
                        if ranks[voxel] and ranks[following[voxel]] != ranks[voxel]:
                            listed = _add(matrix, listed, ranks[voxel], lengths[voxel], weights[direction])
            if listed:
                used += 1
                _describe_sizes(matrix, listed, levels, sums)
        for feature in range(len(sums)):
            sums[feature] /= used


@kernel
def _measure_runs(ranks: Array, following: Array, lengths: Array, met: Array) -> bool:
    """Find each run's length up to each voxel, and tell whether some line meets two voxels."""
    lengths[:], met[:], most = 1, 0, 0
    for voxel in range(len(following)):
        after, so_far = following[voxel], met[voxel] + (ranks[voxel] > 0)
        met[after], most = so_far, max(most, so_far)
        if ranks[after] == ranks[voxel]:
            lengths[after] = lengths[voxel] + 1
    return most > 1


@kernel
def zones(windows: Array, grey: Array, table: Array, results: Floats) -> None:
    """Compute the GLSZM features, joining zones by union-find."""
    numbers, ranks, own_grey = _room(windows, grey)
    matrix = _matrix(min(len(grey), len(own_grey)), len(ranks), len(ranks))
    for index in range(len(windows)):
        levels = _renumber(windows[index], grey, numbers, ranks, own_grey)
        parents, sizes = np.arange(len(ranks)), np.ones(len(ranks), np.uint32)
        for following in table:
            for voxel in range(len(following)):
                if ranks[voxel] and ranks[voxel] == ranks[following[voxel]]:
                    one, other = _root(parents, voxel), _root(parents, np.int64(following[voxel]))
                    if one != other:
                        parents[other] = one
                        sizes[one] += sizes[other]
                        sizes[other] = 0
        _describe_things(matrix, ranks, sizes, levels, results[index])


@kernel
def _root(parents: Array, voxel: int | np.int64) -> int | np.int64:
    while parents[voxel] != voxel:
        parents[voxel] = parents[parents[voxel]]
        voxel = parents[voxel]
    return voxel


@kernel
def _describe_things(matrix: Matrix, ranks: Array, sizes: Array, levels: Array, sums: Floats) -> None:
    """Describe things that are given as a size at one voxel each."""
    listed = 0
    for voxel in range(len(ranks)):
        if ranks[voxel] and sizes[voxel]:
            listed = _add(matrix, listed, ranks[voxel], sizes[voxel], 1.0)
    _describe_sizes(matrix, listed, levels, sums)


@kernel
def dependences(windows: Array, grey: Array, table: Array, tolerance: int, results: Floats) -> None:
    """Compute the GLDM features."""
    numbers, ranks, own_grey = _room(windows, grey)
    matrix = _matrix(min(len(grey), len(own_grey)), len(ranks), len(ranks))
    for index in range(len(windows)):
        levels = _renumber(windows[index], grey, numbers, ranks, own_grey)
        sizes = np.ones(len(ranks), np.uint32)
        for following in table:
            for voxel in range(len(following)):
                one, other = ranks[voxel], ranks[following[voxel]]
                alike = (one > 0) & (other > 0) & (abs(levels[one] - levels[other]) <= tolerance)
                sizes[voxel] += alike
                sizes[following[voxel]] += alike
        _describe_things(matrix, ranks, sizes, levels, results[index])


@kernel
def tones(windows: Array, grey: Array, table: Array, results: Floats) -> None:
    """Compute the NGTDM features. As in PyRadiomics, a voxel without neighbours counts too."""
    numbers, ranks, own_grey = _room(windows, grey)
    for index in range(len(windows)):
        levels = _renumber(windows[index], grey, numbers, ranks, own_grey)
        totals, counts = np.zeros(len(ranks)), np.zeros(len(ranks))
        for following in table:
            for voxel in range(len(following)):
                other = following[voxel]
                totals[voxel] += levels[ranks[other]]
                counts[voxel] += ranks[other] > 0
                totals[other] += levels[ranks[voxel]]
                counts[other] += ranks[voxel] > 0
        voxels, differences = np.zeros(len(levels)), np.zeros(len(levels))
        for voxel in range(len(ranks)):
            rank = ranks[voxel]
            voxels[rank] += rank > 0
            if rank and counts[voxel]:
                differences[rank] += abs(levels[rank] - totals[voxel] / counts[voxel])
        describe_tones(voxels, differences, levels, results[index])
