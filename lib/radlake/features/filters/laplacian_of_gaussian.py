"""IBSI 2's Laplacian of Gaussian: the continuous kernel sampled at the voxels, and cut off."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
from pydantic import PositiveFloat

from radlake.features.filters.base import Derived, Spacing
from radlake.features.filters.convolutional import Convolutional

if TYPE_CHECKING:
    from radlake.features.region import Region
    from radlake.imaging.field import Field


def voxel_side(spacing_mm: Spacing, axes: tuple[int, ...]) -> float:
    """Return IBSI's unit of length, the voxel; unequal sides count by their geometric mean."""
    return float(math.prod(spacing_mm[axis] for axis in axes) ** (1 / len(axes)))


class LaplacianOfGaussian(Convolutional):
    """The Laplacian, per squared voxel side, of the image smoothed by a Gaussian.

    Its image has a name like `log-1p5-mm`.

    Attributes:
        sigma_mm: The Gaussian's width.
        cutoff: The kernel's radius, in multiples of sigma.
    """

    name = "log"

    sigma_mm: PositiveFloat
    cutoff: PositiveFloat = 4.0

    def radius(self, spacing_mm: float) -> int:
        """The cutoff, to the nearest voxel."""
        return math.floor(self.cutoff * self.sigma_mm / spacing_mm + 0.5)

    def words(self) -> list[object]:
        """As in `log-1p5-mm`."""
        return [self.sigma_mm, "mm"]

    def description(self) -> str:
        """Name sigma and the cutoff."""
        return f"a Laplacian of Gaussian with σ = {self.sigma_mm:g} mm, cut off at {self.cutoff:g} σ"

    def derive(self, image: Field, region: Region) -> Iterator[Derived]:
        """Yield the response map."""
        from radlake.features.convolution import convolve_sum, extended, gain_of

        margins, unit = self.margins(region.spacing_mm), voxel_side(region.spacing_mm, self.axes)
        smooth, second = {}, {}
        for axis in self.axes:
            sigma = self.sigma_mm / region.spacing_mm[axis]
            squares = (np.arange(-margins[axis], margins[axis] + 1) / sigma) ** 2
            smooth[axis] = np.exp(-squares / 2) / (math.sqrt(2 * math.pi) * sigma)
            second[axis] = smooth[axis] * (squares - 1) * (unit / self.sigma_mm) ** 2
        terms = [smooth | {axis: second[axis]} for axis in self.axes]
        voxels = extended(image.read, image.shape, region.box, margins, self.boundary)
        yield Derived(convolve_sum(voxels, terms)[region.inside], gain_of(terms))
