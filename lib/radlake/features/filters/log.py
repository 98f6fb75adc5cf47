"""PyRadiomics' Laplacian of Gaussian, which is ITK's recursive filter."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Self

import pydantic
from pydantic import PositiveFloat, StrictInt

from radlake.features.blocks import Block
from radlake.features.filters.base import Derived
from radlake.features.filters.pyradiomics import PyRadiomicsFilter

if TYPE_CHECKING:
    from radlake.features.region import Region
    from radlake.imaging.field import Field


class LoGOptions(Block):
    """The settings of `LoG`.

    Attributes:
        sigma: The Gaussians' widths in millimetres. 2.0 gives the image `log-sigma-2-0-mm-3D`, and 2 gives
            `log-sigma-2-mm-3D`.
    """

    # An integer stays one: PyRadiomics names sigma 2 `log-sigma-2-mm-3D` and 2.0 `log-sigma-2-0-mm-3D`.
    sigma: tuple[Annotated[StrictInt, pydantic.Field(gt=0)] | PositiveFloat, ...] = ()


class LoG(PyRadiomicsFilter, LoGOptions):
    """One image for each width."""

    @pydantic.model_validator(mode="after")
    def _check_sigma(self) -> Self:
        if not self.sigma:
            raise ValueError("there is no sigma; give widths in millimetres, such as `sigma: [2.0, 3.0]`")
        return self

    @property
    def linear(self) -> bool:
        """Always, since the edge voxel is repeated."""
        return True

    @property
    def sentence(self) -> str:
        """List the widths."""
        return f"LoG-filtered images (σ = {', '.join(f'{sigma:g}' for sigma in self.sigma)} mm)"

    def image_names(self) -> list[str]:
        """As in `log-sigma-2-0-mm-3D`."""
        return [f"log-sigma-{sigma}-mm-3D".replace(".", "-") for sigma in self.sigma]

    def derive(self, image: Field, region: Region) -> Iterator[Derived]:
        """Yield the images, without values where PyRadiomics would leave one out."""
        from radlake.features.laplacian import is_defined, laplacian

        axes = (1, 2) if self.planar else (0, 1, 2)
        for sigma in self.sigma:
            defined = is_defined(image.shape, region, sigma, axes)
            yield Derived(laplacian(image, region, sigma, axes) if defined else None)
