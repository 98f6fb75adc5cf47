"""Cubic B-spline interpolation on a grid parallel to the image's, reading only the voxels that matter.

Prefilter and spline together form the cardinal spline (Unser, IEEE Signal Processing Magazine 1999), which
decays by a factor of 3.7 a voxel. Each axis is therefore one banded matrix.
"""

import math
from collections.abc import Sequence

import numpy as np

from radlake.imaging.field import Field, Floats
from radlake.imaging.separable import AxisFilter, along, axis_filter

POLE = math.sqrt(3) - 2
REACH = 28
"""Voxels beyond which the cardinal spline is below double precision."""
MARGIN = 16
"""Enough voxels around the samples for an error of 1e-9 in the outermost, and far less within."""


def spline_filter(positions: Floats, size: int, margin: int, *, mirrored: bool = True) -> AxisFilter:
    """Sample an axis of `size` voxels, reading `margin` voxels around `positions`.

    Beyond its ends the axis is mirrored, or else the end voxels are repeated.
    """
    whole = np.floor(positions)
    t = (positions - whole)[:, None]
    basis = np.hstack([(1 - t) ** 3, 4 - 6 * t**2 + 3 * t**3, 1 + 3 * (t + t**2 - t**3), t**3])
    taps = np.arange(1 - REACH, REACH + 1)
    weights = basis @ POLE ** np.abs(taps - np.arange(-1, 3)[:, None])
    period = max(2 * size - 2, 1)
    read = (whole[:, None] + taps).clip(whole[0] - margin, whole[-1] + margin).astype(np.int64)
    sources = np.minimum(read % period, period - read % period) if mirrored else read.clip(0, size - 1)
    return axis_filter(sources, weights / weights.sum(axis=1, keepdims=True))


def interpolate(image: Field, filters: Sequence[AxisFilter]) -> Floats:
    """Apply the filters of the z, y and x axes."""
    z, y, x = (entry.matrix for entry in filters)
    image = image.crop(tuple(entry.window for entry in filters))
    # Working on differences from one voxel keeps a flat image exactly flat.
    level = float(image.read(np.s_[:1, :1, :1]).item())
    planes = np.empty((image.shape[0], len(y), len(x)))
    for part, slab in image.slabs():
        planes[part] = along(y, along(x, np.subtract(slab, level, dtype=np.float64), 2), 1)
    result = along(z, planes, 0)
    result += level
    return result
