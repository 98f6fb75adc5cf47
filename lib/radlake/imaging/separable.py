"""One-dimensional linear filters as matrix products."""

from typing import NamedTuple

import numpy as np

from radlake.imaging.field import Array, Floats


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
