"""Diameters and principal axes of a set of points."""

import math

import numpy as np

from radlake.features.neighbours import Spans
from radlake.imaging.field import Array, Floats
from radlake.jit import kernel

FAR = 2**30


def principal_lengths(spans: Spans, spacing_mm: Floats) -> Floats:
    """Return four standard deviations of the voxel centres along each principal axis, shortest first."""
    lengths = spans.lengths.astype(np.float64)
    centres, count = spans.starts.astype(np.float64), lengths.sum()
    centres[2] += (lengths - 1) / 2
    centres -= (centres @ lengths / count)[:, None]
    covariance = (centres * lengths) @ centres.T
    covariance[2, 2] += lengths @ (lengths * lengths - 1) / 12
    covariance *= np.outer(spacing_mm, spacing_mm) / count
    axes: Floats = 4 * np.sqrt(np.maximum(np.linalg.eigvalsh(covariance), 0))
    return axes


def planar_corners(points: Array, axis: int, shape: tuple[int, ...]) -> Array:
    """Keep the corners of the convex outline in each plane across an axis, of a mesh in a box of `shape`."""
    down, across = (other for other in range(3) if other != axis)
    ends = np.zeros((2, 2 * shape[axis], 2 * shape[down]), np.int32)
    kept = np.empty((2 * len(points), 3), np.int32)
    return kept[: _outline_planes(points, axis, down, across, ends, kept)]


@kernel
def _outline_planes(points: Array, axis: int, down: int, across: int, ends: Array, kept: Array) -> int:
    """Run Andrew's monotone chain over the last point of every row, and then over the first.

    `ends` holds the last points plus 1, and FAR minus the first points, so that 0 means an empty row and both
    chains bulge towards higher numbers.
    """
    for point in range(len(points)):
        plane, row, place = (
            np.uint32(points[point, axis]),
            np.uint32(points[point, down]),
            points[point, across],
        )
        ends[0, plane, row] = max(ends[0, plane, row], place + 1)
        ends[1, plane, row] = max(ends[1, plane, row], FAR - place)
    count = 0
    for side in range(2):
        for level in range(ends.shape[1]):
            first, line = count, ends[side, level]
            for new in range(len(line)):
                if line[new] == 0:
                    continue
                while count > first + 1:
                    old, last = kept[count - 2, down], kept[count - 1, down]
                    if (line[last] - line[old]) * (new - old) > (line[new] - line[old]) * (last - old):
                        break
                    count -= 1
                kept[count, axis], kept[count, down] = level, new
                kept[count, across] = FAR - line[new] if side else line[new] - 1
                count += 1
    return count


def diameter(vertices: Floats, spacing_mm: Floats, *, level_axis: int | None = None) -> float:
    """Return the largest distance between two vertices, or between two that are level along an axis.

    Two points are no further apart than the sum of their distances from a centre. With the outermost points
    first, that rules out nearly every pair.
    """
    points = vertices * spacing_mm
    if level_axis is None:
        groups, centres = np.zeros(len(points), np.int64), points.sum(axis=0) / len(points)
    else:
        groups = (2 * vertices[:, level_axis]).astype(np.int64)
        members = np.maximum(np.bincount(groups), 1)
        centres = np.column_stack([np.bincount(groups, values) / members for values in points.T])[groups]
    radii = np.sqrt((points - centres) ** 2 @ np.ones(points.shape[1]))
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
