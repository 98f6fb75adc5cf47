"""Interpolation in single precision, a row at a time, so that locating the points uses vector instructions.

A point is inside a volume up to half a voxel beyond the outer centres, as in `interpolation`. Indices run z,
y, x, and the point of output (k, j, i) lies at `start + (k, j, i) @ steps`.
"""

import numpy as np

from radlake.imaging.field import Array
from radlake.jit import kernel, vector_kernel

ONE, THREE, SIXTH, TWO_THIRDS = (np.float32(value) for value in (1, 3, 1 / 6, 2 / 3))


def start_and_steps(index_map: Array) -> tuple[Array, Array]:
    """Split a 4 × 4 map of (x, y, z) indices."""
    return index_map[2::-1, 3].copy(), index_map[2::-1, 2::-1].T.copy()


@kernel
def exchange_linear(
    volume: Array, shape: tuple[int, ...], starts: Array, steps: Array, rows: Array, spread: bool
) -> None:
    """Add to `rows` the flat volume's values at `starts[layer] + (k, j, i) @ steps`, or the transpose."""
    count = rows.shape[2]
    corners, within = np.empty(count, np.uint32), np.empty(count, np.float32)
    fractions = np.empty((3, count), np.float32)
    # Unsigned offsets spare each access the test for a negative index.
    dz = np.uint64(shape[1] * shape[2] * (shape[0] > 1))
    dy, dx = np.uint64(shape[2] * (shape[1] > 1)), np.uint64(shape[2] > 1)
    for k in range(rows.shape[0]):
        for j in range(rows.shape[1]):
            for layer in range(len(starts)):
                for i in range(count):
                    corners[i], within[i] = 0, 1
                for axis in range(3):
                    start = starts[layer, axis] + k * steps[0, axis] + j * steps[1, axis]
                    _locate(start, steps[2, axis], shape[axis], corners, fractions[axis], within)
                for i in range(count):
                    a, w, v, u = np.uint64(corners[i]), fractions[0, i], fractions[1, i], fractions[2, i]
                    b, c, d = a + dy, a + dz, a + dz + dy
                    if spread:
                        value = rows[k, j, i] * within[i]
                        top = value * w
                        at_b, at_d = (value - top) * v, top * v
                        at_a, at_c = value - top - at_b, top - at_d
                        volume[a] += at_a - at_a * u
                        volume[b] += at_b - at_b * u
                        volume[c] += at_c - at_c * u
                        volume[d] += at_d - at_d * u
                        volume[a + dx] += at_a * u
                        volume[b + dx] += at_b * u
                        volume[c + dx] += at_c * u
                        volume[d + dx] += at_d * u
                    else:
                        at_a = volume[a] + u * (volume[a + dx] - volume[a])
                        at_b = volume[b] + u * (volume[b + dx] - volume[b])
                        at_c = volume[c] + u * (volume[c + dx] - volume[c])
                        at_d = volume[d] + u * (volume[d + dx] - volume[d])
                        bottom, top = at_a + v * (at_b - at_a), at_c + v * (at_d - at_c)
                        rows[k, j, i] += within[i] * (bottom + w * (top - bottom))


@kernel
def _locate(start: float, step: float, size: int, corners: Array, fractions: Array, within: Array) -> None:
    """Extend the flat indices of a row's points by one axis, and zero `within` for those outside."""
    first, stride = np.float32(start), np.float32(step)
    zero, half, last = np.float32(0), np.float32(0.5), np.float32(size - 1)
    top = np.float32(size - 2 if size > 1 else 0)
    for i in range(len(corners)):
        position = first + np.float32(np.int32(i)) * stride
        within[i] *= np.float32((position >= -half) & (position < last + half))
        position = position if position > zero else zero
        position = position if position < last else last
        below = np.int32(position if position < top else top)
        corners[i] = corners[i] * np.uint32(size) + np.uint32(below)
        fractions[i] = position - np.float32(below)


@vector_kernel
def replace_by_cubic(flat: Array, shape: tuple[int, ...], start: Array, steps: Array, rows: Array) -> None:
    """Replace the positive values of `rows` by a cubic B-spline; each point locates its first coefficient."""
    count, dy, dz = rows.shape[2], np.uint64(shape[2]), np.uint64(shape[1] * shape[2])
    corners, within = np.empty(count, np.uint32), np.empty(count, np.float32)
    weights = np.empty((3, 4, count), np.float32)
    (w, v, u), flat1, flat2, flat3 = (weights[0], weights[1], weights[2]), flat[1:], flat[2:], flat[3:]
    for k in range(rows.shape[0]):
        for j in range(rows.shape[1]):
            for i in range(count):
                corners[i], within[i] = 0, 1
            for axis in range(3):
                first = start[axis] + k * steps[0, axis] + j * steps[1, axis]
                _locate(first, steps[2, axis], shape[axis], corners, weights[axis, 0], within)
                _spline_weights(weights[axis, 0], weights[axis, 1], weights[axis, 2], weights[axis, 3])
            for i in range(count):
                if rows[k, j, i] > 0:
                    a = b = c = d = np.float32(0)
                    for plane in range(4):
                        for row in range(4):
                            at = corners[i] + np.uint64(plane) * dz + np.uint64(row) * dy
                            share = w[plane, i] * v[row, i]
                            a, b = a + share * flat[at], b + share * flat1[at]
                            c, d = c + share * flat2[at], d + share * flat3[at]
                    rows[k, j, i] = a * u[0, i] + b * u[1, i] + c * u[2, i] + d * u[3, i]


@kernel
def _spline_weights(first: Array, second: Array, third: Array, last: Array) -> None:
    """Turn the fractions in `first` into the weights of four neighbouring coefficients."""
    for i in range(len(first)):
        t, rest = first[i], ONE - first[i]
        low, high = rest * rest * rest * SIXTH, t * t * t * SIXTH
        near = TWO_THIRDS - t * t + THREE * high
        first[i], second[i], third[i], last[i] = low, near, ONE - low - near - high, high
