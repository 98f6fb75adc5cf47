"""One-dimensional linear filters as matrix products."""

import math
from typing import NamedTuple

import numpy as np

from radlake.imaging.field import Array, Floats

BAND_ROWS = 16


class AxisFilter(NamedTuple):
    """A matrix taking the voxels in `window` of one axis to the wanted outputs."""

    window: slice
    matrix: Floats


def axis_filter(sources: Array, weights: Floats) -> AxisFilter:
    """Build the filter whose output i is the sum over taps t of weights[i, t] × input[sources[i, t]]."""
    start, stop = int(sources.min()), int(sources.max()) + 1
    outputs, width = len(sources), stop - start
    cells = sources + (np.arange(outputs) * width - start)[:, None]
    matrix = np.bincount(cells.ravel(), weights.ravel(), outputs * width)
    return AxisFilter(slice(start, stop), np.asarray(matrix, np.float64).reshape(outputs, width))


def along(matrix: Floats, voxels: Array, axis: int) -> Floats:
    """Multiply every line along an axis by a matrix, in double precision."""
    voxels = np.ascontiguousarray(voxels, np.float64)
    depth, height, width = voxels.shape
    if axis == 0:
        return (matrix @ voxels.reshape(depth, -1)).reshape(-1, height, width)
    if axis == 1:
        return matrix @ voxels
    return (voxels.reshape(-1, width) @ matrix.T).reshape(depth, height, -1)


def along_band(matrix: Floats, voxels: Array, axis: int) -> Array:
    """Do the same in single precision, passing over the zeros on either side of the matrix's band."""
    voxels, weights = np.ascontiguousarray(voxels, np.float32), matrix.astype(np.float32)
    result = np.empty((*voxels.shape[:axis], len(matrix), *voxels.shape[axis + 1 :]), np.float32)
    lines, into = (
        each.reshape(math.prod(each.shape[:axis]), each.shape[axis], -1) for each in (voxels, result)
    )
    if axis == 2:
        lines, into = lines.T, into.T
    for start in range(0, len(matrix), BAND_ROWS):
        rows = slice(start, start + BAND_ROWS)
        used = np.flatnonzero(weights[rows].any(axis=0))
        band = slice(used[0], used[-1] + 1)
        np.matmul(weights[rows, band], lines[:, band], out=into[:, rows])
    return result
