"""Diameters and principal axes of a set of points."""

import math

import numpy as np

from radlake.imaging.field import Array, Floats
from radlake.jit import kernel


def principal_lengths(inside: Array, spacing_mm: Floats) -> Floats:
    """Return four standard deviations of the voxel centres along each principal axis, shortest first."""
    covariance = np.cov(np.nonzero(inside), bias=True) * np.outer(spacing_mm, spacing_mm)
    lengths: Floats = 4 * np.sqrt(np.maximum(np.linalg.eigvalsh(covariance), 0))
    return lengths


def diameter(vertices: Floats, spacing_mm: Floats, *, level_axis: int | None = None) -> float:
    """Return the largest distance between two vertices, or between two that are level along an axis.

    Two points are no further apart than the sum of their distances from a centre. With the outermost points
    first, that rules out nearly every pair.
    """
    points = vertices * spacing_mm
    groups = np.zeros(len(points), np.int64)
    if level_axis is not None:
        groups = (2 * vertices[:, level_axis]).astype(np.int64)
    members = np.maximum(np.bincount(groups), 1)
    centres = np.column_stack([np.bincount(groups, values) / members for values in points.T])
    radii = np.linalg.norm(points - centres[groups], axis=1)
    order = np.argsort(groups * (2 * radii.max() + 1) - radii)
    return _farthest(points[order], radii[order], groups[order])


@kernel
def _farthest(points: Floats, radii: Floats, groups: Array) -> float:
    best = 0.0
    for one in range(len(points)):
        for other in range(one + 1, len(points)):
            if groups[other] != groups[one] or radii[one] + radii[other] < best:
                break
            square = 0.0
            for axis in range(points.shape[1]):
                square += (points[one, axis] - points[other, axis]) ** 2
            if square > best * best:
                best = math.sqrt(square)
    return best
