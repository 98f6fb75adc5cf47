"""Depths, erosion and dilation of masks with the cubic voxels on which brain extraction works."""

import numpy as np
from scipy import ndimage

from radlake.imaging.field import Array

VOXEL_MM = 2.0


def full_depth_mm(mask: Array) -> Array:
    """Return each voxel's distance from the nearest one outside the mask."""
    return np.asarray(ndimage.distance_transform_edt(mask, sampling=VOXEL_MM))


def shallow_depth_mm(mask: Array, limit_mm: float) -> Array:
    """Return the same depth up to a limit, and something above the limit deeper down."""
    return np.asarray(VOXEL_MM * np.sqrt(_squared_depth(mask, int(limit_mm / VOXEL_MM)), dtype=np.float64))


def _squared_depth(mask: Array, reach: int) -> Array:
    """Return the squared depth in voxels, capped at (reach + 1)², by searching no further."""
    if mask.all():  # SciPy then measures from just outside the first corner, and stored masks follow it.
        return np.asarray(np.rint((full_depth_mm(mask) / VOXEL_MM) ** 2))
    squared = mask * np.uint16((reach + 1) ** 2)
    for axis in range(3):
        before = np.moveaxis(squared.copy(), axis, 0)
        after = np.moveaxis(squared, axis, 0)
        for shift in range(1, reach + 1):
            further = before + np.uint16(shift**2)
            np.minimum(after[shift:], further[:-shift], out=after[shift:])
            np.minimum(after[:-shift], further[shift:], out=after[:-shift])
    return np.asarray(squared)


def eroded(mask: Array, radius_mm: float) -> Array:
    """Keep the voxels that lie deeper than this."""
    return _squared_depth(mask, int(radius_mm / VOXEL_MM)) > int((radius_mm / VOXEL_MM) ** 2)


def grown(mask: Array, radius_mm: float) -> Array:
    """Add the voxels that lie within this distance."""
    return ~eroded(~mask, radius_mm)


def opened(mask: Array, radius_mm: float) -> Array:
    """Remove the parts that a ball of this radius does not fit in."""
    return grown(eroded(mask, radius_mm), radius_mm)


def closed(mask: Array, radius_mm: float) -> Array:
    """Fill the gaps that a ball of this radius does not fit in."""
    return ~opened(~mask, radius_mm)
