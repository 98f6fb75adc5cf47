"""Three-dimensional shape: the measures that both conventions share, by IBSI's tags."""

import math

import numpy as np

from radlake.features.extent import diameter, planar_corners, principal_lengths
from radlake.features.memo import remembered
from radlake.features.mesh import Mesh, march
from radlake.features.region import Region
from radlake.imaging.field import Array


@remembered
def surface(region: Region) -> Mesh:
    """Return the region's mesh."""
    return march(region.lattice(1).padded, np.array(region.spacing_mm))


@remembered
def corners(region: Region) -> Array:
    """Return a few of the mesh's vertices, among them every corner of its convex hull."""
    points = surface(region).vertices
    for axis in range(3):
        points = planar_corners(points, axis, region.lattice(1).padded.shape)
    return points


@remembered
def measures(region: Region) -> dict[str, float]:
    """Measure the region's mesh and principal axes."""
    (area, volume, _), spacing = surface(region), np.array(region.spacing_mm)
    least, minor, major = principal_lengths(region.lattice(1).spans, spacing).tolist()
    sphericity = math.cbrt(36 * math.pi * volume**2) / area
    return {
        "volume": volume,
        "vol_approx": region.count * math.prod(region.spacing_mm),
        "area_mesh": area,
        "av": area / volume,
        "comp_1": volume / (area**1.5 * math.sqrt(math.pi)),
        "comp_2": sphericity**3,
        "sph_dispr": 1 / sphericity,
        "sphericity": sphericity,
        "diam": diameter(corners(region) / 2, spacing),
        "pca_maj_axis": major,
        "pca_min_axis": minor,
        "pca_least_axis": least,
        "pca_elongation": minor / major,
        "pca_flatness": least / major,
    }


def level_diameter(region: Region, axis: int) -> float:
    """Return the largest distance between two of the mesh's vertices that are level along an axis."""
    vertices = planar_corners(surface(region).vertices, axis, region.lattice(1).padded.shape) / 2
    return diameter(vertices, np.array(region.spacing_mm), level_axis=axis)
