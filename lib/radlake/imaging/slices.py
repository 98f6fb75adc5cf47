"""How thick slices see a volume: the mean of trilinear samples across each slice, and its transpose.

A slice is cut into `layers` along `axis`, and `to_volume` is the index map from those layers to the volume.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from radlake.imaging.field import Array
from radlake.imaging.interpolation import gather_linear, scatter_linear
from radlake.imaging.resampling import Matrix
from radlake.imaging.rows import exchange_linear, start_and_steps
from radlake.jit import kernel

MAX_ROUNDING = 0.25
"""How far, as a root mean square in voxels, the layers may be moved so that they lie whole voxels apart."""


@dataclass(frozen=True)
class LayeredSlices:
    """Interpolates a whole stack of layers in double precision; frozen studies rely on its rounding."""

    shape: tuple[int, ...]
    axis: int
    layers: int
    to_volume: Matrix

    def within(self, shape: tuple[int, ...]) -> Array:
        """Mark the slices' voxels all of whose layers lie in a volume of this shape."""
        return self.average(np.ones(shape, np.float32)) > 0.999

    def average(self, volume: Array) -> Array:
        """Return the slices that a float32 volume gives."""
        before, count, after = self.shape[: self.axis], self.shape[self.axis], self.shape[self.axis + 1 :]
        layers = np.zeros((*before, count * self.layers, *after), np.float32)
        gather_linear(volume, self.to_volume, layers, (0, 0, 0))
        return np.asarray(layers.reshape(*before, count, self.layers, *after).mean(axis=self.axis + 1))

    def spread(self, slices: Array, into: Array) -> None:
        """Add each slice's value to the volume, once for each of its layers."""
        scatter_linear(into, self.to_volume, np.repeat(slices, self.layers, self.axis))


class Slices(LayeredSlices):
    """Works a row at a time in single precision, and never holds the layers.

    Layers that lie nearly whole voxels apart are added up in the volume, which is then interpolated only
    once.
    """

    @cached_property
    def _starts(self) -> Array:
        """Where each layer of the first voxel lies in the volume, along z, y and x."""
        start, steps = start_and_steps(self.to_volume)
        return np.asarray(start + np.arange(self.layers)[:, None] * steps[self.axis])

    @cached_property
    def _rounded(self) -> tuple[Array, Array] | None:
        """One place to interpolate at, and the layers' whole steps from it, if those are near enough."""
        shifts = np.rint(self._starts - self._starts[self.layers // 2])
        start = (self._starts - shifts).mean(axis=0, keepdims=True)
        error = np.sqrt(np.square(start + shifts - self._starts).sum() / self.layers)
        return (start, shifts.astype(np.int64)) if self.layers > 1 and error <= MAX_ROUNDING else None

    def within(self, shape: tuple[int, ...]) -> Array:
        """Mark the slices' voxels whose first and last layers lie in a volume of this shape."""
        ends = np.zeros(self.shape, np.float32)
        self._exchange(np.ones(shape, np.float32), self._starts[[0, -1]], ends, spread=False)
        return ends > 1.5

    def average(self, volume: Array) -> Array:
        """Return the slices that a float32 volume gives."""
        slices, starts = np.zeros(self.shape, np.float32), self._starts
        if self._rounded is not None:
            (starts, shifts), sums = self._rounded, np.zeros(volume.shape, np.float32)
            _add_shifted(volume, shifts, sums, False)
            volume = sums
        self._exchange(volume, starts, slices, spread=False)
        slices /= np.float32(self.layers)
        return slices

    def spread(self, slices: Array, into: Array) -> None:
        """Add each slice's value to the volume, once for each of its layers."""
        if self._rounded is None:
            self._exchange(into, self._starts, slices, spread=True)
            return
        (start, shifts), sums = self._rounded, np.zeros(into.shape, np.float32)
        self._exchange(sums, start, slices, spread=True)
        _add_shifted(into, shifts, sums, True)

    def _exchange(self, volume: Array, starts: Array, slices: Array, *, spread: bool) -> None:
        _, steps = start_and_steps(self.to_volume)
        steps[self.axis] *= self.layers
        # Taking the stack's axes in the order of the volume's nearest ones follows the volume's memory.
        order = np.argsort(np.abs(steps).argmax(axis=1))
        rows = np.ascontiguousarray(slices.transpose(order))
        exchange_linear(volume.reshape(-1), volume.shape, starts, steps[order], rows, spread)
        if not spread:
            slices.transpose(order)[...] = rows


@kernel
def _add_shifted(volume: Array, shifts: Array, sums: Array, spread: bool) -> None:
    """Add to `sums` the volume at each shift, its outer voxels being repeated; or do the transpose."""
    depth, height, width = volume.shape
    for k in range(depth):
        for j in range(height):
            for layer in range(len(shifts)):
                z, y, step = k + shifts[layer, 0], j + shifts[layer, 1], shifts[layer, 2]
                row, total = volume[min(max(z, 0), depth - 1), min(max(y, 0), height - 1)], sums[k, j]
                low, high = min(max(-step, 0), width), max(min(width - step, width), 0)
                source, into = row[low + step :], total[low:]
                if spread:
                    source, into = into, source
                for i in range(high - low):
                    into[i] += source[i]
                edge, beyond = (0, total[:low]) if step < 0 else (width - 1, total[high:])
                for i in range(len(beyond)):
                    if spread:
                        row[edge] += beyond[i]
                    else:
                        beyond[i] += row[edge]
