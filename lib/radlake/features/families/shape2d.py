"""PyRadiomics' two-dimensional shape features."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from radlake.features.families.base import Family

if TYPE_CHECKING:
    from radlake.features.measure import Sample


class Shape2D(Family):
    """For a region in a single slice."""

    name = "shape2D"
    standard = "pyradiomics"
    reads = "mask"
    features = (
        *("Elongation", "MajorAxisLength", "MaximumDiameter", "MeshSurface", "MinorAxisLength", "Perimeter"),
        *("PerimeterSurfaceRatio", "PixelSurface", "Sphericity", "SphericalDisproportion"),
    )
    on_request = ("SphericalDisproportion",)

    def measure(self, sample: Sample) -> Mapping[str, float]:
        """Measure the outline and the principal axes."""
        from radlake.features.shape2d import shape2d_features

        return shape2d_features(sample.outline, sample.settings.force_2d_dimension)
