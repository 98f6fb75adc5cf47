"""Local binary patterns on a sphere (Banerjee et al. 2013), as PyRadiomics gives them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Self

import pydantic

from radlake.features.blocks import Block
from radlake.features.filters.base import Derived
from radlake.features.filters.pyradiomics import PyRadiomicsFilter

if TYPE_CHECKING:
    from radlake.features.region import Region
    from radlake.imaging.field import Field

MAX_LEVELS = 8
MAX_RADIUS = 16
MAX_SUBDIVISIONS = 3


class LBP3DOptions(Block):
    """The settings of `LBP3D`.

    Attributes:
        lbp_3d_levels: The number of degrees of spherical harmonics.
        lbp_3d_radius: The sphere's radius in voxels.
        lbp_3d_subdivision: How finely the sphere is sampled.
    """

    lbp_3d_levels: int = pydantic.Field(2, alias="lbp3DLevels", ge=1, le=MAX_LEVELS)
    lbp_3d_radius: float = pydantic.Field(1.0, alias="lbp3DIcosphereRadius", gt=0, le=MAX_RADIUS)
    lbp_3d_subdivision: int = pydantic.Field(1, alias="lbp3DIcosphereSubdivision", ge=0, le=MAX_SUBDIVISIONS)


class LBP3D(PyRadiomicsFilter, LBP3DOptions):
    """An image for each degree of the pattern and one of the kurtosis: `lbp-3D-m1`, `-m2` and `-k`."""

    @pydantic.model_validator(mode="after")
    def _check_dimensions(self) -> Self:
        if self.planar:
            raise ValueError("the image has two dimensions; use LBP2D")
        return self

    @property
    def sentence(self) -> str:
        """Name the levels and the radius."""
        return f"3D local binary patterns ({self.lbp_3d_levels} levels at radius {self.lbp_3d_radius:g})"

    def image_names(self) -> list[str]:
        """As in `lbp-3D-m1` and `lbp-3D-k`."""
        return [*(f"lbp-3D-m{level + 1}" for level in range(self.lbp_3d_levels)), "lbp-3D-k"]

    def derive(self, image: Field, region: Region) -> Iterator[Derived]:
        """Yield the images."""
        from radlake.features.patterns import icosphere, sphere_patterns

        points = icosphere(self.lbp_3d_subdivision) * self.lbp_3d_radius
        return map(Derived, sphere_patterns(image, region, points, self.lbp_3d_levels))
