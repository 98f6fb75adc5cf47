"""IBSI 2's non-separable Simoncelli wavelet, a band-pass filter defined on the image's spectrum."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pydantic

from radlake.features.filters.base import Derived, Spacing
from radlake.features.filters.convolutional import Boundary, Convolutional

if TYPE_CHECKING:
    from radlake.features.fourier import Spectrum
    from radlake.features.region import Region
    from radlake.imaging.field import Array, Field

MAX_LEVEL = 6
PADDING = 8
"""Voxels added at each side unless the boundary is periodic; doubled with each level."""


class Simoncelli(Convolutional):
    """One band of Simoncelli's wavelet. Its image has a name like `simoncelli-1`.

    Attributes:
        level: Level 1 passes from a quarter of the Nyquist frequency to all of it; each next one, half.
    """

    name = "simoncelli"

    level: int = pydantic.Field(1, ge=1, le=MAX_LEVEL)
    boundary: Boundary = "periodic"

    def reach(self, spacing_mm: Spacing) -> None:
        """The whole image is transformed."""

    def radius(self, spacing_mm: float) -> int:
        """The kernel has no edge, but has all but died away here."""
        return int(PADDING * 2**self.level)

    def words(self) -> list[object]:
        """As in `simoncelli-1`."""
        return [self.level]

    def description(self) -> str:
        """Name the level."""
        return f"the Simoncelli wavelet at level {self.level}"

    def derive(self, image: Field, region: Region) -> Iterator[Derived]:
        """Yield the response map."""
        spectrum = self.spectrum(image, region.spacing_mm)
        transfer = self.transfer(spectrum)
        yield Derived(spectrum.response(transfer, region), float(transfer.flat[0]))

    def spectrum(self, image: Field, spacing_mm: Spacing) -> Spectrum:
        """Transform the image, keeping the frequencies that the band can pass."""
        from radlake.features.fourier import Spectrum

        return Spectrum(image, self.margins(spacing_mm), self.boundary, band=0.5**self.level)

    def transfer(self, spectrum: Spectrum) -> Array:
        """Sample the wavelet as IBSI's reference maps do.

        They spread an axis' frequencies evenly from minus to plus the Nyquist frequency, which on an even
        axis is half a step off, and keep the response's real part. That equals taking the mean of the
        wavelet at each frequency and at its opposite.
        """
        halves = []
        for sign in (1, -1):
            squares, places = [], []
            for axis, size in enumerate(spectrum.sizes):
                steps = (sign * spectrum.steps[axis] + size // 2) % size
                frequencies = np.abs(2 * steps - (size - 1)) / max(size - 1, 1)
                distinct, place = np.unique(frequencies, return_inverse=True)
                squares.append(((distinct * 2**self.level) ** 2).astype(np.float32))
                places.append(place)
            if sign == 1 or any(size % 2 == 0 for size in spectrum.sizes):
                z, y, x = np.ix_(*squares)
                # Twice the frequency over the band's top runs from a half to two, so its square to four.
                band = np.cos(math.pi / 4 * np.log2(np.clip(z + y + x, 0.25, 4))).clip(0) / 2
                halves.append(band.take(places[2], 2).take(places[1], 1).take(places[0], 0))
        mean: Array = np.add(halves[0], halves[-1], out=halves[0])
        return mean
