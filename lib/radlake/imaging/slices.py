"""How thick slices see a volume: the mean of trilinear samples across each slice, and its transpose.

Both classes give the same values but for rounding. A slice is cut into `layers` along `axis`, and `to_volume`
is the index map from those layers to the volume.
"""

from dataclasses import dataclass

import numpy as np

from radlake.imaging.field import Array
from radlake.imaging.interpolation import gather_linear, scatter_linear
from radlake.imaging.resampling import Matrix
from radlake.jit import kernel


@dataclass(frozen=True)
class LayeredSlices:
    """Interpolates a whole stack of layers in double precision; frozen studies rely on its rounding."""

    shape: tuple[int, ...]
    axis: int
    layers: int
    to_volume: Matrix

    def average(self, volume: Array) -> Array:
        """Return the slices that a float32 volume gives."""
        before, count, after = self.shape[: self.axis], self.shape[self.axis], self.shape[self.axis + 1 :]
        layers = np.zeros((*before, count * self.layers, *after), np.float32)
        gather_linear(volume, self.to_volume, layers)
        return np.asarray(layers.reshape(*before, count, self.layers, *after).mean(axis=self.axis + 1))

    def spread(self, slices: Array, into: Array) -> None:
        """Add each slice's value to the volume, once for each of its layers."""
        scatter_linear(into, self.to_volume, np.repeat(slices, self.layers, self.axis))


class Slices(LayeredSlices):
    """Works a row at a time in single precision, and never holds the layers."""

    def average(self, volume: Array) -> Array:
        """Return the slices that a float32 volume gives."""
        slices = np.zeros(self.shape, np.float32)
        self._exchange(volume, slices, spread=False)
        return slices / np.float32(self.layers)

    def spread(self, slices: Array, into: Array) -> None:
        """Add each slice's value to the volume, once for each of its layers."""
        self._exchange(into, slices, spread=True)

    def _exchange(self, volume: Array, slices: Array, *, spread: bool) -> None:
        steps = self.to_volume[2::-1, 2::-1].T.copy()
        across = steps[self.axis].copy()
        steps[self.axis] *= self.layers
        # Taking the stack's axes in the order of the volume's nearest ones follows the volume's memory.
        order = np.argsort(np.abs(steps).argmax(axis=1))
        rows = np.ascontiguousarray(slices.transpose(order))
        starts = self.to_volume[2::-1, 3] + np.arange(self.layers)[:, None] * across
        _exchange(volume.reshape(-1), volume.shape, starts, steps[order], rows, spread)
        if not spread:
            slices.transpose(order)[...] = rows


@kernel
def _exchange(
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
