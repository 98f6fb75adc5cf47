"""IBSI 2's mean filter."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pydantic

from radlake.features.filters.base import Derived
from radlake.features.filters.convolutional import MAX_REACH, Convolutional

if TYPE_CHECKING:
    from radlake.features.region import Region
    from radlake.imaging.field import Field


class Mean(Convolutional):
    """The mean over a cube, or a square. Its image has a name like `mean-5`.

    Attributes:
        support: The cube's width, an odd number of voxels.
    """

    name = "mean"

    support: int = pydantic.Field(ge=1, le=2 * MAX_REACH + 1)

    @pydantic.field_validator("support")
    @classmethod
    def _check_odd(cls, support: int) -> int:
        if support % 2 == 0:
            raise ValueError(f"{support} voxels have no centre; use an odd number")
        return support

    def radius(self, spacing_mm: float) -> int:
        """Half the support."""
        return self.support // 2

    def words(self) -> list[object]:
        """As in `mean-5`."""
        return [self.support]

    def description(self) -> str:
        """Name the support."""
        return f"a mean filter {self.support} voxels wide"

    def derive(self, image: Field, region: Region) -> Iterator[Derived]:
        """Yield the response map."""
        from radlake.features.convolution import extended, local_mean

        margins = self.margins(region.spacing_mm)
        voxels = extended(image.read, image.shape, region.box, margins, self.boundary)
        yield Derived(local_mean(voxels, margins)[region.inside], 1.0)
