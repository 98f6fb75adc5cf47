"""PyRadiomics' gradient magnitude."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pydantic

from radlake.features.blocks import Block
from radlake.features.filters.base import Derived
from radlake.features.filters.pyradiomics import PyRadiomicsFilter

if TYPE_CHECKING:
    from radlake.features.region import Region
    from radlake.imaging.field import Field


class GradientOptions(Block):
    """The settings of `Gradient`.

    Attributes:
        gradient_uses_spacing: Whether differences are taken per millimetre, and not per voxel.
    """

    gradient_uses_spacing: bool = pydantic.Field(True, alias="gradientUseSpacing")


class Gradient(PyRadiomicsFilter, GradientOptions):
    """The length of the vector of central differences."""

    def derive(self, image: Field, region: Region) -> Iterator[Derived]:
        """Yield the image."""
        import SimpleITK as sitk

        from radlake.imaging.field import grow, relative_to
        from radlake.imaging.volume import Volume

        window = grow(region.box, 1, image.shape)
        magnitude = sitk.GradientMagnitudeImageFilter()
        magnitude.SetNumberOfThreads(1)
        magnitude.SetUseImageSpacing(self.gradient_uses_spacing)
        result = magnitude.Execute(Volume(image.read(window), region.spacing_mm[::-1]).to_sitk())
        yield Derived(sitk.GetArrayViewFromImage(result)[relative_to(region.box, window)][region.inside])
