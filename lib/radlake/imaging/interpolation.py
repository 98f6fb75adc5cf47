"""Compiled kernels that read an array along an affine map of voxel indices.

A map is a 4 × 4 matrix taking the output's (x, y, z) index to the source's. As in ITK, a point is
inside a source up to half a voxel beyond the outer centres; outputs elsewhere are left as they were.
"""

import numpy as np
from numba import njit

from radlake.imaging.field import Array
from radlake.jit import vector_kernel


@njit(inline="always")
def project(matrix: Array, x: float, y: float, z: float) -> tuple[float, float, float]:
    """Apply an affine map to one point."""
    return (
        matrix[0, 0] * x + matrix[0, 1] * y + matrix[0, 2] * z + matrix[0, 3],
        matrix[1, 0] * x + matrix[1, 1] * y + matrix[1, 2] * z + matrix[1, 3],
        matrix[2, 0] * x + matrix[2, 1] * y + matrix[2, 2] * z + matrix[2, 3],
    )


@njit(inline="always")
def inside(shape: tuple[int, ...], x: float, y: float, z: float) -> bool:
    """Say whether an index lies within an array of this shape."""
    return -0.5 <= x < shape[2] - 0.5 and -0.5 <= y < shape[1] - 0.5 and -0.5 <= z < shape[0] - 0.5


@njit(inline="always")
def neighbours(position: float, size: int) -> tuple[int, int, float]:
    """Return the voxels on either side of a position, and the weight of the second."""
    position = min(max(position, 0.0), size - 1.0)
    below = int(position)
    return below, min(below + 1, size - 1), position - below


@vector_kernel
def gather_linear(source: Array, matrix: Array, out: Array, corner: tuple[int, ...]) -> None:
    """Add the trilinear interpolation of `source` to `out`, which starts at the z, y, x index `corner`."""
    for k in range(out.shape[0]):
        for j in range(out.shape[1]):
            for i in range(out.shape[2]):
                x, y, z = project(matrix, corner[2] + i, corner[1] + j, corner[0] + k)
                if not inside(source.shape, x, y, z):
                    continue
                x0, x1, u = neighbours(x, source.shape[2])
                y0, y1, v = neighbours(y, source.shape[1])
                z0, z1, w = neighbours(z, source.shape[0])
                for plane, depth in ((z0, 1 - w), (z1, w)):
                    near = source[plane, y0, x0] * (1 - u) + source[plane, y0, x1] * u
                    far = source[plane, y1, x0] * (1 - u) + source[plane, y1, x1] * u
                    out[k, j, i] += depth * (near * (1 - v) + far * v)


@vector_kernel
def scatter_linear(source: Array, matrix: Array, values: Array) -> None:
    """Spread `values` back into `source`: the transpose of `gather_linear`."""
    for k in range(values.shape[0]):
        for j in range(values.shape[1]):
            for i in range(values.shape[2]):
                x, y, z = project(matrix, i, j, k)
                if not inside(source.shape, x, y, z):
                    continue
                x0, x1, u = neighbours(x, source.shape[2])
                y0, y1, v = neighbours(y, source.shape[1])
                z0, z1, w = neighbours(z, source.shape[0])
                for plane, depth in ((z0, 1 - w), (z1, w)):
                    for row, height in ((y0, 1 - v), (y1, v)):
                        share = values[k, j, i] * depth * height
                        source[plane, row, x0] += share * (1 - u)
                        source[plane, row, x1] += share * u


@njit(inline="always")
def _spline_weights(position: float) -> tuple[int, tuple[float, float, float, float]]:
    below = np.floor(position)
    t = position - below
    first, last = (1 - t) ** 3 / 6, t**3 / 6
    second = 2 / 3 - t * t + 3 * last
    return int(below) + 1, (first, second, 1 - first - second - last, last)


@vector_kernel
def gather_cubic(padded: Array, matrix: Array, out: Array) -> None:
    """Replace the positive voxels of `out` by a cubic B-spline, whose coefficients are padded by two."""
    shape = (padded.shape[0] - 4, padded.shape[1] - 4, padded.shape[2] - 4)
    for k in range(out.shape[0]):
        for j in range(out.shape[1]):
            for i in range(out.shape[2]):
                x, y, z = project(matrix, i, j, k)
                if out[k, j, i] <= 0 or not inside(shape, x, y, z):
                    continue
                x0, u = _spline_weights(x)
                y0, v = _spline_weights(y)
                z0, w = _spline_weights(z)
                total = 0.0
                for c in range(4):
                    for b in range(4):
                        line = padded[z0 + c, y0 + b, x0:]
                        along = line[0] * u[0] + line[1] * u[1] + line[2] * u[2] + line[3] * u[3]
                        total += along * v[b] * w[c]
                out[k, j, i] = total
