"""Linear interpolation on a grid parallel to the image's, reading only the voxels that matter."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from radlake.imaging.field import Array, Field, Floats
from radlake.jit import kernel

CACHED_VOXELS = 2**15
"""As many output voxels as stay in the processor's cache while the caller uses them."""


class _Axis(NamedTuple):
    """Output i is input lower[i], plus share[i] of the step to input upper[i]."""

    lower: Array
    upper: Array
    share: Floats


def linear_slabs(image: Field, positions: Sequence[Floats]) -> Iterator[tuple[slice, Floats]]:
    """Yield the interpolated image a few slices at a time, with their range along z.

    Args:
        image: Beyond its edge, the nearest voxel is repeated.
        positions: Ascending fractional indices along z, y and x.
    """
    window, axes = [], []
    for along, size in zip(positions, image.shape, strict=True):
        along = np.minimum(np.maximum(along, 0), size - 1)
        start = int(along[0])
        lower, upper = np.floor(along), np.ceil(along)
        window.append(slice(start, int(upper[-1]) + 1))
        axes.append(
            _Axis((lower - start).astype(np.uint32), (upper - start).astype(np.uint32), along - lower)
        )
    image, (z, y, x) = image.crop(tuple(window)), axes
    planes = np.empty((image.shape[0], len(y.share), len(x.share)))
    for part, slab in image.slabs():
        _within_slices(np.ascontiguousarray(slab, np.float64), *y, *x, np.empty(slab.shape[2]), planes[part])
    step = math.ceil(CACHED_VOXELS / planes[0].size)
    for start in range(0, len(z.share), step):
        part = slice(start, min(start + step, len(z.share)))
        slab = np.empty((part.stop - start, *planes.shape[1:]))
        lines = planes.reshape(len(planes), -1)
        _between_lines(lines, z.lower[part], z.upper[part], z.share[part], slab.reshape(len(slab), -1))
        yield part, slab


@kernel
def _blend(first: Floats, second: Floats, share: float, out: Floats) -> None:
    for index in range(len(out)):
        out[index] = first[index] + share * (second[index] - first[index])


@kernel
def _between_lines(lines: Floats, lower: Array, upper: Array, share: Floats, out: Floats) -> None:
    for index in range(len(out)):
        _blend(lines[lower[index]], lines[upper[index]], share[index], out[index])


@kernel
def _within_slices(
    voxels: Floats,
    top: Array,
    bottom: Array,
    down: Floats,
    left: Array,
    right: Array,
    across: Floats,
    line: Floats,
    out: Floats,
) -> None:
    for z in range(len(voxels)):
        for y in range(len(down)):
            _blend(voxels[z, top[y]], voxels[z, bottom[y]], down[y], line)
            for x in range(len(across)):
                out[z, y, x] = line[left[x]] + across[x] * (line[right[x]] - line[left[x]])
