"""Reads an array on a grid that is turned within the slices, in far less time than a general interpolation.

All the slices share their in-plane weights, so the array is held with the slices' axis last.
"""

import numpy as np
from numba import njit

from radlake.imaging.field import Array
from radlake.jit import vector_kernel


@njit(inline="always")
def _taps(position: float, size: int, cubic: bool, places: Array, weights: Array) -> None:
    """Fill in the four voxels around a position, mirrored at the ends, and their weights."""
    position = min(max(position, 0.0), size - 1.0)
    below = int(position)
    t = position - below
    for tap in range(4):
        place = abs(below + tap - 1)
        places[tap] = place if place < size else max(2 * size - 2 - place, 0)
    first, last = ((1 - t) ** 3 / 6, t**3 / 6) if cubic else (0.0, 0.0)
    second = 2 / 3 - t * t + 3 * last if cubic else 1 - t
    weights[0], weights[1], weights[2], weights[3] = first, second, 1 - first - second - last, last


@vector_kernel
def gather_turned(source: Array, depths: Array, rows: Array, columns: Array, cubic: bool) -> Array:
    """Interpolate linearly, or evaluate a cubic B-spline. Beyond the source its edge is repeated.

    Args:
        source: float32 voxels, or the spline's coefficients, indexed by row, column and slice.
        depths: The fractional slice of each slice of the result.
        rows: The fractional row of each pixel of those slices; likewise `columns`.

    Returns:
        float32 voxels, indexed by slice, row and column.
    """
    (height, width), size = rows.shape, source.shape[2]
    out = np.zeros((len(depths), height, width), np.float32)
    places, weights = np.empty((len(depths) + 2, 4), np.int64), np.empty((len(depths) + 2, 4), np.float32)
    for k in range(len(depths)):
        _taps(depths[k], size, cubic, places[k], weights[k])
    ys, wy, xs, wx = places[-1], weights[-1], places[-2], weights[-2]
    line, sheet = np.empty(size, np.float32), np.empty((size, width), np.float32)
    for j in range(height):
        for i in range(width):
            _taps(rows[j, i], source.shape[0], cubic, ys, wy)
            _taps(columns[j, i], source.shape[1], cubic, xs, wx)
            _mix(source, ys, wy, xs, wx, line)
            for z in range(size):
                sheet[z, i] = line[z]
        for k in range(len(depths)):
            for tap in range(4):
                z, weight = places[k, tap], weights[k, tap]
                for i in range(width):
                    out[k, j, i] += weight * sheet[z, i]
    return out


@njit(inline="always")
def _mix(source: Array, ys: Array, wy: Array, xs: Array, wx: Array, line: Array) -> None:
    """Interpolate one pixel in every slice."""
    line[:] = 0
    for tap in range(4):
        if wy[tap] != 0:
            y, a, b, c, d = ys[tap], xs[0], xs[1], xs[2], xs[3]
            wa, wb, wc, wd = wy[tap] * wx[0], wy[tap] * wx[1], wy[tap] * wx[2], wy[tap] * wx[3]
            for z in range(len(line)):
                line[z] += (
                    wa * source[y, a, z] + wb * source[y, b, z] + wc * source[y, c, z] + wd * source[y, d, z]
                )
