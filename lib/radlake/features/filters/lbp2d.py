"""Local binary patterns in each slice (Ojala et al. 2002), as PyRadiomics gives them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal, Self

import pydantic
from pydantic import PositiveFloat

from radlake.features.blocks import Block
from radlake.features.filters.base import Derived
from radlake.features.filters.pyradiomics import PyRadiomicsFilter

if TYPE_CHECKING:
    from radlake.features.region import Region
    from radlake.imaging.field import Field

MAX_SAMPLES = 360
MAX_BITS = 31


class LBP2DOptions(Block):
    """The settings of `LBP2D`.

    Attributes:
        lbp_2d_radius: The circle's radius in pixels.
        lbp_2d_samples: The number of points on it; at most 31 for `default` and `ror`.
        lbp_2d_method: How their pattern becomes a number.
    """

    lbp_2d_radius: PositiveFloat = pydantic.Field(1.0, alias="lbp2DRadius")
    lbp_2d_samples: int = pydantic.Field(8, alias="lbp2DSamples", ge=1, le=MAX_SAMPLES)
    lbp_2d_method: Literal["default", "ror", "uniform", "var"] = pydantic.Field(
        "uniform", alias="lbp2DMethod"
    )


class LBP2D(PyRadiomicsFilter, LBP2DOptions):
    """Which points of a circle are at least as bright as its centre: `lbp-2D`."""

    name = "lbp-2D"

    @pydantic.model_validator(mode="after")
    def _check_bits(self) -> Self:
        if self.lbp_2d_method in ("default", "ror") and self.lbp_2d_samples > MAX_BITS:
            raise ValueError(f"lbp2DMethod {self.lbp_2d_method} holds {MAX_BITS} samples at most; use fewer")
        return self

    @property
    def sentence(self) -> str:
        """Name the circle and the method."""
        circle = f"{self.lbp_2d_samples} samples at radius {self.lbp_2d_radius:g}"
        return f"2D local binary patterns ({circle}, {self.lbp_2d_method})"

    def derive(self, image: Field, region: Region) -> Iterator[Derived]:
        """Yield the image. In three dimensions PyRadiomics stores it in the scan's pixel type."""
        from radlake.features.patterns import circle_patterns

        plane = ((1, 2), (0, 2), (1, 0))[self.force_2d_dimension]
        patterns = circle_patterns(
            image, region, plane, self.lbp_2d_radius, self.lbp_2d_samples, self.lbp_2d_method
        )
        yield Derived(patterns if self.planar else patterns.astype(image.read((slice(1),) * 3).dtype))
