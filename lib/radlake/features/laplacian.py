"""The Laplacian of Gaussian as ITK's recursive filter computes it, evaluated only in the region's box.

ITK filters with Deriche's sum of two damped oscillations (INRIA report 1893, 1993), repeating the edge
voxel. Written out, that response is a banded matrix for each axis. ITK stores every pass in single
precision, and so does this, in the same order.
"""

import math
from functools import lru_cache

import numpy as np

from radlake.features.region import Region
from radlake.imaging.field import Array, Field, Floats
from radlake.imaging.separable import AxisFilter, along, axis_filter

EXPONENTS = np.array([-1.3932 + 0.6681j, -1.3732 + 2.0787j])
GAUSSIAN = np.array([1.3530 - 1.8151j, -0.3531 - 0.0902j])
SECOND_DERIVATIVE = np.array([-1.3563 - 5.2318j, 0.3446 + 2.2355j])
REACH_SIGMAS = 24
"""Beyond this the response is below 1e-14 of its peak."""
LEAST_SIDE = 4


def is_defined(shape: tuple[int, ...], region: Region, sigma_mm: float, axes: tuple[int, ...]) -> bool:
    """Tell whether PyRadiomics would filter an image of this size."""
    return all(
        shape[axis] >= max(LEAST_SIDE, math.ceil(sigma_mm / region.spacing_mm[axis]) + 1) for axis in axes
    )


def laplacian(image: Field, region: Region, sigma_mm: float, axes: tuple[int, ...]) -> Array:
    """Return σ² times the Laplacian over `axes` at the region's voxels, in single precision."""
    filters = [
        _filters(size, side.start, side.stop, sigma_mm / spacing)
        for size, side, spacing in zip(image.shape, region.box, region.spacing_mm, strict=True)
    ]
    image = image.crop(tuple(smooth.window for smooth, _ in filters)).held()
    # Working on differences from one voxel makes a flat image give exactly zero.
    level = float(image.read(np.s_[:1, :1, :1]).item())
    image = image.then(lambda voxels: np.subtract(voxels, level, dtype=np.float64)).held()
    total = np.zeros(region.count, np.float32)
    for axis in axes[::-1]:
        middle, last = (other for other in (2, 1, 0) if other != axis)
        shape = [image.shape[last] if other == last else region.inside.shape[other] for other in range(3)]
        partial, second = np.empty(shape, np.float32), filters[axis][1].matrix * sigma_mm**2
        for part, slab in image.slabs(last):
            derivative = along(second, slab, axis).astype(np.float32)
            partial[(*[slice(None)] * last, part)] = along(filters[middle][0].matrix, derivative, middle)
        term = along(filters[last][0].matrix, partial, last)[region.inside].astype(np.float32)
        total = (total + term.astype(np.float64) / region.spacing_mm[axis] ** 2).astype(np.float32)
    return total


@lru_cache(maxsize=32)
def _filters(size: int, start: int, stop: int, sigma: float) -> tuple[AxisFilter, AxisFilter]:
    """Build the smoothing and second-derivative filters for outputs start to stop, σ being in voxels."""
    reach = math.ceil(REACH_SIGMAS * sigma) + 1
    taps = np.arange(-reach, reach + 1)
    waves = np.exp(np.abs(taps)[:, None] * EXPONENTS / sigma)
    smooth: Floats = (waves @ GAUSSIAN).real
    smooth /= smooth.sum()
    second: Floats = (waves @ SECOND_DERIVATIVE).real
    second -= second.sum() * smooth
    second /= second @ taps**2 / 2
    sources = np.clip(np.arange(start, stop)[:, None] + taps, 0, size - 1)
    first, other = (axis_filter(sources, np.broadcast_to(taps, sources.shape)) for taps in (smooth, second))
    return first, other
