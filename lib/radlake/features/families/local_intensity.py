"""IBSI's local intensity features: the mean in a sphere of 1 cm³."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING

from radlake.features.families.base import IbsiFamily, Table

if TYPE_CHECKING:
    from radlake.features.measure import Sample

TABLE = Table("""
    peak_loc   VJGA  -
    peak_glob  0F91  -
""")
RADIUS_MM = 10 * math.cbrt(3 / (4 * math.pi))


def sphere_reach(spacing_mm: tuple[float, ...]) -> tuple[int, ...]:
    """Count the voxels from the sphere's centre to its edge along each axis."""
    return tuple(int(RADIUS_MM / side) for side in spacing_mm)


class LocalIntensity(IbsiFamily):
    """The sphere lies around the brightest voxel (`peak_loc`), or wherever its mean is highest."""

    name = "loc"
    sentence = "local intensity"
    table = TABLE
    reads = "image"

    def reach(self, spacing_mm: tuple[float, ...]) -> tuple[int, ...]:
        """The sphere's radius."""
        return sphere_reach(spacing_mm)

    def measure(self, sample: Sample) -> Mapping[str, float]:
        """Find both peaks."""
        from radlake.features.ibsi.peaks import sphere_means

        means, values = (
            sample.setting.map(sphere_means(sample.source.scan)),
            sample.setting.map(sample.source.values),
        )
        return {"peak_loc": means[values == values.max()].max(), "peak_glob": means.max()}

    def why_undefined(self, feature: str) -> str:
        """The sphere reads voxels outside the region."""
        return "local intensity is undefined: the scan has NaN or infinite voxels around the region"
