"""IBSI 2's Gabor filter: the modulus of the response to a plane wave under a Gaussian, in two dimensions."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Self

import numpy as np
import pydantic
from pydantic import PositiveFloat

from radlake.features.filters.base import Derived, Spacing
from radlake.features.filters.convolutional import Convolutional, Pooling

if TYPE_CHECKING:
    from radlake.features.region import Region
    from radlake.imaging.field import Array, Field

CUTOFF = 4
"""The kernel's radius, in standard deviations along the Gaussian's longer axis."""
PLANES = ((1, 2), (0, 2), (0, 1))
"""The axes of rows and columns: the slices' own plane first."""


class Gabor(Convolutional):
    """A wave in the plane of the slices, or pooled over all three planes.

    It gives the modulus of the response. Its image has a name like `gabor-5-2-mm-mean-planes`.

    Attributes:
        sigma_mm: The Gaussian's width along the wave.
        wavelength_mm: The wave's length.
        gamma: The Gaussian's width along the wave, divided by that across it.
        angle_degrees: The wave's direction, from the x axis towards the y axis.
        step_degrees: If given, the responses of all directions this far apart are pooled.
        orthogonal_planes: Whether the responses in the three planes are pooled.
        pooling: How those responses are pooled.
    """

    name = "gabor"

    sigma_mm: PositiveFloat
    wavelength_mm: PositiveFloat
    gamma: PositiveFloat = 1.0
    angle_degrees: float = 0.0
    step_degrees: float | None = pydantic.Field(None, ge=1, le=180)
    orthogonal_planes: bool = False
    pooling: Pooling = "mean"

    @pydantic.model_validator(mode="after")
    def _check_directions(self) -> Self:
        if self.by_slice and self.orthogonal_planes:
            raise ValueError("orthogonal_planes reads across slices; remove it, or set `by_slice: false`")
        if self.step_degrees and abs(180 / self.step_degrees - round(180 / self.step_degrees)) > 1e-3:
            raise ValueError(f"step_degrees is {self.step_degrees:g}; use one that divides 180, such as 22.5")
        return self

    @property
    def axes(self) -> tuple[int, ...]:
        """Without `orthogonal_planes`, only those of a slice."""
        return (2, 1, 0) if self.orthogonal_planes else (2, 1)

    @property
    def linear(self) -> bool:
        """A modulus is not."""
        return False

    def radius(self, spacing_mm: float) -> int:
        """The cutoff, whatever the direction."""
        return math.ceil(CUTOFF * self.sigma_mm / min(self.gamma, 1) / spacing_mm)

    def words(self) -> list[object]:
        """As in `gabor-5-2-mm-mean`, or `gabor-5-2-mm-45` for one direction."""
        direction = self.pooling if self.step_degrees else f"{self.angle_degrees % 180:g}"
        return [self.sigma_mm, self.wavelength_mm, "mm", direction, self.orthogonal_planes and "planes"]

    def description(self) -> str:
        """Name the kernel's shape and directions."""
        shape = f"σ = {self.sigma_mm:g} mm, λ = {self.wavelength_mm:g} mm, γ = {self.gamma:g}"
        pooled = f"{self.pooling}-pooled over "
        directions = (
            f"{pooled}steps of {self.step_degrees:g}°"
            if self.step_degrees
            else f"θ = {self.angle_degrees:g}°"
        )
        planes = f", {pooled}three planes" if self.orthogonal_planes else ""
        return f"the modulus of a Gabor filter with {shape}, {directions}{planes}"

    def derive(self, image: Field, region: Region) -> Iterator[Derived]:
        """Yield the response map."""
        from radlake.features.convolution import extended
        from radlake.features.fourier import pooled_moduli

        pool = np.maximum if self.pooling == "max" else np.add
        margins, total, count = self.margins(region.spacing_mm), np.zeros(region.count), 0
        for plane in PLANES if self.orthogonal_planes else PLANES[:1]:
            in_plane = tuple(margin * (axis in plane) for axis, margin in enumerate(margins))
            voxels = extended(image.read, image.shape, region.box, in_plane, self.boundary)
            kernels = self._kernels(plane, margins, region.spacing_mm)
            pool(total, pooled_moduli(voxels, kernels, plane, region.inside, pool), out=total)
            count += len(kernels)
        yield Derived(total if self.pooling == "max" else total / count)

    def _kernels(self, plane: tuple[int, int], margins: tuple[int, ...], spacing_mm: Spacing) -> Array:
        """Sample one kernel for each direction. Opposite directions give the same modulus."""
        count = round(180 / (self.step_degrees or 180))
        angles = (math.radians(self.angle_degrees) + np.arange(count) * math.pi / count)[:, None, None]
        rows, columns = np.ix_(
            *(np.arange(-margins[axis], margins[axis] + 1) * spacing_mm[axis] for axis in plane)
        )
        along = columns * np.cos(angles) + rows * np.sin(angles)
        across = columns * np.sin(angles) - rows * np.cos(angles)
        envelope = (along**2 + (self.gamma * across) ** 2) / (2 * self.sigma_mm**2)
        kernels: Array = np.exp(2j * math.pi * along / self.wavelength_mm - envelope)
        return kernels
