"""Three-dimensional shape features."""

import math

import numpy as np

from radlake.features import mesh
from radlake.features.extent import diameter, principal_lengths
from radlake.features.region import Region


def shape_features(region: Region) -> dict[str, float]:
    """Measure the region's mesh and principal axes."""
    spacing, padded = np.array(region.spacing_mm), np.pad(region.inside, 1)
    area, volume = mesh.area_and_volume(padded, spacing)
    vertices = mesh.vertices(padded)
    least, minor, major = principal_lengths(region.inside, spacing).tolist()
    sphericity = math.cbrt(36 * math.pi * volume**2) / area
    return {
        "Elongation": minor / major,
        "Flatness": least / major,
        "LeastAxisLength": least,
        "MajorAxisLength": major,
        "Maximum2DDiameterColumn": diameter(vertices, spacing, level_axis=1),
        "Maximum2DDiameterRow": diameter(vertices, spacing, level_axis=2),
        "Maximum2DDiameterSlice": diameter(vertices, spacing, level_axis=0),
        "Maximum3DDiameter": diameter(vertices, spacing),
        "MeshVolume": volume,
        "MinorAxisLength": minor,
        "Sphericity": sphericity,
        "SurfaceArea": area,
        "SurfaceVolumeRatio": area / volume,
        "VoxelVolume": region.count * math.prod(region.spacing_mm),
        "Compactness1": volume / (area**1.5 * math.sqrt(math.pi)),
        "Compactness2": sphericity**3,
        "SphericalDisproportion": 1 / sphericity,
    }
