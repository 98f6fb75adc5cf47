"""The marching-cubes surface of a mask (Lorensen and Cline 1987), with vertices at edge midpoints."""

from functools import cache
from typing import NamedTuple

import numpy as np

from radlake.imaging.field import Array, Floats
from radlake.jit import kernel

CORNERS = np.array([(corner >> 2, corner >> 1 & 1, corner & 1) for corner in range(8)])
MIDPOINTS = np.array([corner + step / 2 for step in np.eye(3) for corner in CORNERS if not corner @ step])

# A cube's case has bit c set when corner c is inside. For cases 1 to 127, each three hexadecimal digits are
# the midpoints of one triangle; case 255 - n is case n turned over. Where a case can be cut in several
# ways, this is the cut that reproduces PyRadiomics' area and volume.
TRIANGLES = """
048 851 451041 942 298028 851942 951291021 359 359048 931891 493043031 542352 580350302 231421841 231021
a60 a648a4 851a60 645651a61 942a60 98aa629a2 851942a60 951291621a61 359a60 359a648a4 931891a60
649931691a61 542352a60 58aa625a2352 231421841a60 231621a61 17a 17a048 7a8578 a047a4574 17a942 17a298028
7a8578942 029a097a9579 35917a 35917a048 a897a9379 049a097a9379 54235217a 58035030217a 7a8842782372
7a0370302 760170 764748178 576608568 764574 760170942 762298728178 576608568942 576629569 359760170
359764748178 760089709379 764749379 542352760170 358817876862382 608768378842382 762372 26b 06b80b48b24b
85126b 06bb24b45b510b1 6b9469 b986b8068 951b916b1461841 6b9951691061 92659656b35b 06b80b58b35b249
9268966b3631861 6b3063031249 54656b35b 06b80b58b35b 46bb314b1841 6b3063031 b20ab0 8ab48b24b
085205b25ab5a51 451241b21ab1 ab9940a90 ab98a9 ab9951a91840 ab9951a91 59252050a5ab35b 8ab58b35b249
b31ab1920890 b31ab1249 5400ab50b35b 8ab58b35b b31ab1840 b31ab1 7b217226a12a 248b287b817806a
7b257226a2a8528 b247b457406a 17b1b919414616a b987b817806a 7b95796a8468 7b957906a 37b26a92a59a15a
37b15824906a 37ba896a9269 37b24906a 37b54656a15a 37b15806a 37b6a8468 37b06a 7b2172120 248b287b8178
208b287b8578 b247b4574 7b9940790170 b987b8178 7b9579840 7b9579 37b592152120 37b158249 37b920890 37b249
37b540150 37b158 37b840 37b
"""


@cache
def _facets() -> tuple[Array, Floats, Floats]:
    """Tabulate the triangles, whose outward normals are as long as their areas.

    Returns:
        Each triangle's case; the squares of its normal's components; and for each case the factors of a
        cube's z, y, x and 1 in three times the volume under its triangles.
    """
    words = TRIANGLES.split()
    cases = np.repeat(np.arange(1, 128), [len(word) // 3 for word in words])
    a, b, c = MIDPOINTS[np.reshape([int(digit, 16) for digit in "".join(words)], (-1, 3)).T]
    normals = np.cross(b - a, c - a) / 2
    volumes = np.zeros((256, 4))
    np.add.at(volumes, cases, np.column_stack([normals, (a * normals).sum(axis=1)]))
    return np.concatenate([cases, 255 - cases]), np.vstack([normals, normals]) ** 2, volumes - volumes[::-1]


def cell_cases(padded: Array) -> Array:
    """Code each cube or square between voxel centres by which of its corners are inside."""
    cases: Array = padded.view(np.uint8)
    for bit, axis in enumerate(reversed(range(padded.ndim))):
        lead = [slice(None)] * axis
        cases = cases[(*lead, slice(-1))] | cases[(*lead, slice(1, None))] * np.uint8(2**2**bit)
    return cases


class Mesh(NamedTuple):
    """A mask's surface.

    Attributes:
        area: In square millimetres.
        volume: What it encloses, in cubic millimetres.
        vertices: Twice their z, y and x indices, which makes them whole numbers.
    """

    area: float
    volume: float
    vertices: Array


def march(padded: Array, spacing_mm: Floats) -> Mesh:
    """Find the surface of a mask that has an empty border."""
    cases = cell_cases(padded)
    cut = np.flatnonzero(cases + np.uint8(1) > 1)  # Case 255 wraps around to 0.
    totals, points = np.zeros((256, 4), np.int64), np.empty((3 * len(cut) + 1, 3), np.int32)
    found = _visit(cases.ravel(), cut, cases.shape[1], cases.shape[2], totals, points)
    (case, squared_normals, volumes), voxel_mm3 = _facets(), spacing_mm.prod()
    area = np.sqrt(squared_normals @ (voxel_mm3 / spacing_mm) ** 2) @ totals[:, 3].take(case)
    volume = (totals.ravel() @ volumes.ravel()) * voxel_mm3 / 3
    return Mesh(float(area), float(volume), points[:found])


@kernel
def _visit(cases: Array, cut: Array, height: int, width: int, totals: Array, points: Array) -> int:
    """Sum each case's z, y and x and count it; list the vertices on the edges at each cube's first corner."""
    found = np.uint64(0)
    for place in cut:
        row, x = divmod(np.uint32(place), np.uint32(width))
        z, y = divmod(row, np.uint32(height))
        case = cases[np.uint32(place)]
        totals[case, 0] += z
        totals[case, 1] += y
        totals[case, 2] += x
        totals[case, 3] += 1
        for corner in (1, 2, 4):
            points[found, 0] = 2 * z + (corner >> 2)
            points[found, 1] = 2 * y + (corner >> 1 & 1)
            points[found, 2] = 2 * x + (corner & 1)
            found += np.uint64((case ^ case >> corner) & 1)
    return int(np.int64(found))


def vertices(padded: Array) -> Floats:
    """List the mesh's vertices, one between each inside voxel and each outside face neighbour, as indices."""
    steps = np.eye(padded.ndim) / 2
    return np.vstack([np.argwhere(np.diff(padded, axis=axis)) + step for axis, step in enumerate(steps)])
