"""Two-dimensional shape features, from the marching-squares outline of a single slice."""

import math

import numpy as np

from radlake.errors import Refusal
from radlake.features import mesh
from radlake.features.extent import diameter, principal_lengths
from radlake.features.region import Region

ONE_CORNER, THREE_CORNERS, OPPOSITE_CORNERS = [1, 2, 4, 8], [7, 11, 13, 14], [6, 9]
ONE_ROW, ONE_COLUMN, FULL = [3, 12], [5, 10], [15]


def shape2d_features(region: Region, axis: int) -> dict[str, float]:
    """Measure a region that is one voxel thick along `axis`. Pixels touching at a corner are separate.

    Raises:
        Refusal: If it is thicker.
    """
    if region.inside.shape[axis] > 1:
        raise Refusal(
            f"shape2D needs a region in a single slice, but this one spans {region.inside.shape[axis]}; "
            "give a mask of one slice, or list shape instead of shape2D"
        )
    inside, spacing = region.inside.squeeze(axis), np.delete(region.spacing_mm, axis)
    padded, (height, width) = np.pad(inside, 1), spacing.tolist()
    squares = np.bincount(mesh.cell_cases(padded).ravel(), minlength=16)
    one, three, opposite, rows, columns, full = (
        int(squares[cases].sum())
        for cases in (ONE_CORNER, THREE_CORNERS, OPPOSITE_CORNERS, ONE_ROW, ONE_COLUMN, FULL)
    )
    perimeter = (one + three + 2 * opposite) * math.hypot(height, width) / 2 + rows * width + columns * height
    surface = ((one + 2 * opposite + 7 * three) / 8 + (rows + columns) / 2 + full) * height * width
    _, minor, major = principal_lengths(region.lattice(1).spans, np.array(region.spacing_mm)).tolist()
    sphericity = 2 * math.sqrt(math.pi * surface) / perimeter
    return {
        "Elongation": minor / major,
        "MajorAxisLength": major,
        "MaximumDiameter": diameter(mesh.vertices(padded), spacing),
        "MeshSurface": surface,
        "MinorAxisLength": minor,
        "Perimeter": perimeter,
        "PerimeterSurfaceRatio": perimeter / surface,
        "PixelSurface": region.count * height * width,
        "Sphericity": sphericity,
        "SphericalDisproportion": 1 / sphericity,
    }
