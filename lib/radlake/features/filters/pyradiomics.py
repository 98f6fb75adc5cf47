"""What PyRadiomics' image types share.

Their options may also stand under `setting`, so each declares them in a block that `ImageSettings` inherits.
"""

from typing import ClassVar

from pydantic import Field

from radlake.features.blocks import Block
from radlake.features.filters.base import Filter


class PlaneOptions(Block):
    """PyRadiomics' settings for working in one plane.

    Attributes:
        force_2d: Whether texture and filters keep to one plane.
        force_2d_dimension: The array axis across that plane; 0 is z.
    """

    force_2d: bool = Field(False, alias="force2D")
    force_2d_dimension: int = Field(0, alias="force2Ddimension", ge=0, le=2)

    @property
    def axes(self) -> tuple[int, ...]:
        """The array axes along which texture and wavelets look."""
        return ((1, 2), (0, 2), (0, 1))[self.force_2d_dimension] if self.force_2d else (0, 1, 2)


class PyRadiomicsFilter(Filter, PlaneOptions):
    """An image type of PyRadiomics 3.0.1.

    Attributes:
        planar: Whether the image has two dimensions, and is held as a volume of one slice.
    """

    standard: ClassVar[str | None] = "pyradiomics"

    planar: bool = False
