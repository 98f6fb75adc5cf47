"""The maximal correlation coefficient of a co-occurrence matrix, without a full eigenvalue problem.

MCC is the second singular value of S = P(i, j) / sqrt(px(i) py(j)). The first is 1, with the known vector
sqrt(py), so Lanczos' method on SᵀS, kept orthogonal to that vector, finds MCC² as the largest eigenvalue.
"""

import math

import numpy as np

from radlake.imaging.field import Array, Floats
from radlake.jit import kernel, vector_kernel

EPSILON = float(np.spacing(1))
"""PyRadiomics adds this to px(i) py(j), which shows in the rare levels of large regions."""
RESIDUAL = 1e-9
"""The relative residual at which to stop. It is this small because rare levels give nearly equal values."""
EXHAUSTED = 1e-14
CELLS_PER_ENTRY = 24
"""A matrix with fewer cells than this for each occupied one is faster to multiply in dense form."""
BLOCK = 4
_START = np.random.default_rng(0).uniform(-1, 1, 4099)


@vector_kernel
def sum_of_mcc(
    all_rows: Array,
    all_columns: Array,
    all_counts: Floats,
    bounds: Array,
    totals: Floats,
    ranks: int,
    symmetric: bool,
) -> float:
    """Add up the MCC of the matrices that have cells; a symmetric matrix is its cells plus their mirror.

    `totals` holds the row and column totals, by matrix, then 0 or 1, then each of the `ranks`.
    """
    side, result = (ranks + BLOCK - 1) // BLOCK * BLOCK, 0.0
    for matrix in range(len(bounds) - 1):
        own = slice(bounds[matrix], bounds[matrix + 1])
        rows, columns, counts = all_rows[own], all_columns[own], all_counts[own]
        if len(counts) == 0 or ranks == 2:
            result += len(counts) > 0
            continue
        px, py = totals[matrix, 0, :ranks], totals[matrix, 1, :ranks]
        known, entries = np.zeros(side), np.zeros(len(counts))
        _normalise(rows, columns, counts, px, py, known, entries)
        is_dense = side * side < CELLS_PER_ENTRY * len(counts)
        dense = np.zeros(side * side if is_dense else 0)
        for cell in range(len(counts) if is_dense else 0):
            dense[np.uint64(rows[cell] * side + columns[cell])] += entries[cell]
            if symmetric:
                dense[np.uint64(columns[cell] * side + rows[cell])] += entries[cell]
        previous, current, following = np.zeros(side), np.zeros(side), np.zeros(side)
        for rank in range(ranks):
            current[rank] = _START[rank % len(_START)] * (py[rank] > 0)
        steps = 3 * side
        diagonal, beside = np.zeros(steps), np.zeros(steps)
        norm = _orthonormalise(current, known, previous, 0.0)
        value = 0.0
        for step in range(steps if norm > EXHAUSTED else 0):
            for rank in range(side):
                following[rank] = -norm * previous[rank]
            if is_dense:
                _add_dense_product(dense, current, following)
            else:
                _add_sparse_product(rows, columns, entries, symmetric, current, following, previous)
            diagonal[step] = _dot(current, following)
            beside[step] = norm = _orthonormalise(following, known, current, diagonal[step])
            value, residual = _largest_eigenvalue(diagonal[: step + 1], beside, value)
            if residual < RESIDUAL * value or norm < EXHAUSTED:
                break
            previous, current, following = current, following, previous
        result += math.sqrt(max(value, 0.0))
    return result


@kernel
def _normalise(
    rows: Array, columns: Array, counts: Floats, px: Floats, py: Floats, known: Floats, entries: Floats
) -> None:
    """Fill in the entries of S and its first right singular vector."""
    total = 0.0
    for rank in range(len(px)):
        total += px[rank]
    for rank in range(len(py)):
        known[rank] = math.sqrt(py[rank] / total)
    for cell in range(len(counts)):
        entries[cell] = px[rows[cell]] / total * (py[columns[cell]] / total)
    for cell in range(len(counts)):
        entries[cell] = counts[cell] / (total * math.sqrt(entries[cell] + EPSILON))


@vector_kernel
def _dot(first: Floats, second: Floats) -> float:
    total = 0.0
    for index in range(len(first)):
        total += first[index] * second[index]
    return total


@vector_kernel
def _orthonormalise(vector: Floats, known: Floats, last: Floats, along_last: float) -> float:
    """Remove a vector's parts along two unit vectors, scale it to length 1 and return its former length."""
    for index in range(len(vector)):
        vector[index] -= along_last * last[index]
    # This part goes second: any trace of it left in `last` would otherwise grow at every step.
    along_known = _dot(vector, known)
    for index in range(len(vector)):
        vector[index] -= along_known * known[index]
    norm = math.sqrt(_dot(vector, vector))
    scale = 1 / max(norm, EXHAUSTED)
    for index in range(len(vector)):
        vector[index] *= scale
    return norm


@vector_kernel
def _add_dense_product(dense: Floats, vector: Floats, result: Floats) -> None:
    """Add SᵀS × vector, reading each block of four rows once."""
    side = len(vector)
    for first in range(0, side * side, BLOCK * side):
        a, b, c, d = (
            dense[first:],
            dense[first + side :],
            dense[first + 2 * side :],
            dense[first + 3 * side :],
        )
        of_a = of_b = of_c = of_d = 0.0
        for column in range(side):
            of_a += a[column] * vector[column]
            of_b += b[column] * vector[column]
            of_c += c[column] * vector[column]
            of_d += d[column] * vector[column]
        for column in range(side):
            result[column] += of_a * a[column] + of_b * b[column] + of_c * c[column] + of_d * d[column]


@kernel
def _add_sparse_product(
    rows: Array,
    columns: Array,
    entries: Floats,
    symmetric: bool,
    vector: Floats,
    result: Floats,
    spare: Floats,
) -> None:
    """Add SᵀS × vector, overwriting `spare`."""
    for index in range(len(spare)):
        spare[index] = 0
    for _ in range(2):
        for cell in range(len(entries)):
            spare[rows[cell]] += entries[cell] * vector[columns[cell]]
            if symmetric:
                spare[columns[cell]] += entries[cell] * vector[rows[cell]]
        rows, columns, vector, spare = columns, rows, spare, result


@kernel
def _largest_eigenvalue(diagonal: Floats, beside: Floats, before: float) -> tuple[float, float]:
    """Return the largest eigenvalue of Lanczos' tridiagonal matrix, and its residual in the full matrix.

    Laguerre's iteration on the characteristic polynomial descends to it from any point above. Evaluated
    from the last row up, the polynomial's recurrence also gives the eigenvector, its last entry being 1.
    """
    size = len(diagonal)
    if size == 1:
        return diagonal[0], beside[0]
    value = min(max(before, diagonal[size - 1]) + beside[size - 2], 1 + RESIDUAL)
    length = 1.0
    for _ in range(100):
        level, slope, bend = 1.0, 0.0, 0.0
        last_level = last_slope = last_bend = length = coupling = 0.0
        for step in range(size - 1, -1, -1):
            gap, above = value - diagonal[step], beside[step - 1] if step else 1.0
            length += level * level
            scale = 1 / above
            bend, last_bend = (2 * slope + gap * bend - coupling * last_bend) * scale, bend
            slope, last_slope = (level + gap * slope - coupling * last_slope) * scale, slope
            level, last_level = (gap * level - coupling * last_level) * scale, level
            coupling = above
        spread = (size - 1) * ((size - 1) * slope * slope - size * level * bend)
        change = size * level / (slope + math.sqrt(max(spread, 0.0)))
        if not change > 1e-14 * value:
            break
        value -= change
    return value, beside[size - 1] / math.sqrt(length)
