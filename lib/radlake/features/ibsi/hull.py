"""The convex hull of points with whole-number coordinates, built a point at a time in exact arithmetic.

Qhull spends most of its time on such points in merging faces that lie in one plane, which areas and volumes
do not need. Products of three coordinates below 2¹⁶ are exact in double precision.
"""

import math

import numpy as np

from radlake.imaging.field import Array, Floats
from radlake.jit import kernel

GOLDEN = (math.sqrt(5) - 1) / 2


def hull_area_and_volume(points: Array, spacing_mm: Floats) -> tuple[float, float]:
    """Measure the hull of points, given as indices, that do not all lie in one plane."""
    points = (points - points[0]).astype(np.float64)
    second = np.abs(points).sum(axis=1).argmax()
    z, y, x = points[second].tolist()
    normals = points @ [[0, -x, y], [x, 0, -z], [-y, z, 0]]  # Cross products with the second point.
    third = np.abs(normals).sum(axis=1).argmax()
    fourth = np.abs(points @ normals[third]).argmax()
    # In a scattered order each point replaces only a few faces.
    order = np.concatenate([[0, second, third, fourth], np.argsort(np.arange(len(points)) * GOLDEN % 1)])
    room = 2 * len(order)
    faces, planes = np.empty((room, 3), np.int64), np.empty((4, room))
    count = _build(points[order], faces, planes, np.empty(room, np.int64), np.empty((3 * room, 2), np.int64))
    voxel_mm3 = spacing_mm.prod()
    area = np.sqrt((voxel_mm3 / spacing_mm) ** 2 @ planes[:3, :count] ** 2).sum() / 2
    return float(area), float(planes[3, :count].sum() * voxel_mm3 / 6)


@kernel
def _set_face(points: Floats, a: int, b: int, c: int, face: int, faces: Array, planes: Floats) -> None:
    """Store a triangle, its outward normal, and the normal's product with its points."""
    faces[face, 0], faces[face, 1], faces[face, 2], planes[3, face] = a, b, c, 0
    for axis in range(3):
        u, v = (axis + 1) % 3, (axis + 2) % 3
        normal = (points[b, u] - points[a, u]) * (points[c, v] - points[a, v])
        normal -= (points[b, v] - points[a, v]) * (points[c, u] - points[a, u])
        planes[axis, face] = normal
        planes[3, face] += normal * points[a, axis]


@kernel
def _build(points: Floats, faces: Array, planes: Floats, seen: Array, edges: Array) -> int:
    """Start from both sides of a triangle; each point replaces the faces that it sees. Count the faces."""
    for side in range(2):
        _set_face(points, side, 1 - side, int(np.int64(2)), side, faces, planes)
    count, (of_z, of_y, of_x, limit) = 2, (planes[0], planes[1], planes[2], planes[3])
    for point in range(3, len(points)):
        z, y, x, visible = points[point, 0], points[point, 1], points[point, 2], 0
        for face in range(count):
            if of_z[face] * z + of_y[face] * y + of_x[face] * x > limit[face]:
                seen[visible] = face
                visible += 1
        rim = _rim(faces, seen[:visible], edges)
        for index in range(visible - 1, -1, -1):
            count -= 1
            _set_face(points, faces[count, 0], faces[count, 1], faces[count, 2], seen[index], faces, planes)
        for edge in range(rim):
            _set_face(points, edges[edge, 0], edges[edge, 1], point, count, faces, planes)
            count += 1
    return count


@kernel
def _rim(faces: Array, seen: Array, edges: Array) -> int:
    """List the edges that belong to just one of the seen faces, and count them."""
    count = 0
    for face in seen:
        for corner in range(3):
            start, end = faces[face, corner], faces[face, (corner + 1) % 3]
            edges[count, 0], edges[count, 1] = start, end
            count += 1
            for other in range(count - 1):
                if edges[other, 0] == end and edges[other, 1] == start:
                    count -= 2
                    edges[other, 0], edges[other, 1] = edges[count, 0], edges[count, 1]
                    break
    return count
