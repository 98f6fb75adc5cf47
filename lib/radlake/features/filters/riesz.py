"""IBSI 2's Riesz transform of a Laplacian of Gaussian or a Simoncelli wavelet, along the image's axes."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Self

import numpy as np
import pydantic
from pydantic import PositiveFloat

from radlake.features.filters.base import Derived, Spacing
from radlake.features.filters.convolutional import Convolutional
from radlake.features.filters.laplacian_of_gaussian import voxel_side
from radlake.features.filters.simoncelli import MAX_LEVEL, Simoncelli

if TYPE_CHECKING:
    from radlake.features.region import Region
    from radlake.imaging.field import Field

MAX_ORDER = 8
PADDING_SIGMAS = 8


class Riesz(Convolutional):
    """Derivatives that leave each frequency's strength as it is, of a band-pass filter.

    Its image has a name like `riesz-020-log-3-mm`.

    Attributes:
        order: How many derivatives are taken along x, y and z; two numbers by slice.
        sigma_mm: The band is a Laplacian of Gaussian of this width.
        level: Or it is this level of the Simoncelli wavelet.
    """

    name = "riesz"

    order: tuple[Annotated[int, pydantic.Field(ge=0, le=MAX_ORDER)], ...]
    sigma_mm: PositiveFloat | None = None
    level: int | None = pydantic.Field(None, ge=1, le=MAX_LEVEL)

    @pydantic.model_validator(mode="after")
    def _check_band(self) -> Self:
        if (self.sigma_mm is None) == (self.level is None):
            raise ValueError(
                "give either sigma_mm, for a Laplacian of Gaussian, or level, for Simoncelli's wavelet"
            )
        if len(self.order) != len(self.axes) or not any(self.order):
            raise ValueError(f"order must have {len(self.axes)} numbers, one for each axis and not all 0")
        return self

    def reach(self, spacing_mm: Spacing) -> None:
        """The whole image is transformed."""

    def radius(self, spacing_mm: float) -> int:
        """The padding for a Laplacian of Gaussian."""
        return math.ceil(PADDING_SIGMAS * (self.sigma_mm or 0) / spacing_mm)

    def words(self) -> list[object]:
        """As in `riesz-020-log-3-mm` or `riesz-020-simoncelli-1`."""
        band = ["simoncelli", self.level] if self.level else ["log", self.sigma_mm, "mm"]
        return ["".join(map(str, self.order)), *band]

    def description(self) -> str:
        """Name the order and the band."""
        band = (
            f"the Simoncelli wavelet at level {self.level}"
            if self.level
            else f"a Laplacian of Gaussian with σ = {self.sigma_mm:g} mm"
        )
        return f"the Riesz transform of order {self.order} of {band}"

    def derive(self, image: Field, region: Region) -> Iterator[Derived]:
        """Yield the response map."""
        from radlake.features.fourier import Spectrum

        spacing_mm = region.spacing_mm
        wavelet = Simoncelli(level=self.level or 1, by_slice=self.by_slice, boundary=self.boundary)
        if self.level:
            spectrum = wavelet.spectrum(image, spacing_mm)
        else:
            spectrum = Spectrum(image, self.margins(spacing_mm), self.boundary)
        radians = [
            (2 * math.pi * steps / size / side).astype(np.float32)
            for steps, size, side in zip(np.ix_(*spectrum.steps), spectrum.sizes, spacing_mm, strict=True)
        ]
        squares = radians[0] ** 2 + radians[1] ** 2 + radians[2] ** 2
        if self.sigma_mm is None:
            transfer = wavelet.transfer(spectrum)
        else:
            z, y, x = (np.exp(-(self.sigma_mm**2) / 2 * along**2) for along in radians)
            transfer = -(voxel_side(spacing_mm, self.axes) ** 2) * z * y * x
            transfer *= squares
        squares[0, 0, 0] = 1  # Any length will do for the constant, which has no direction.
        lengths, total = np.sqrt(squares, out=squares), sum(self.order)
        for axis, order in zip(self.axes, self.order, strict=True):
            if order:
                transfer *= (radians[axis] / lengths) ** order
        ways = math.factorial(total) / math.prod(map(math.factorial, self.order))
        turn = (-1j) ** total
        yield Derived(
            spectrum.response(transfer * (math.sqrt(ways) * (turn if total % 2 else turn.real)), region)
        )
