"""One band of the undecimated wavelet transform, as IBSI 2 defines it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Self

import numpy as np
import pydantic

from radlake.features.filters.base import Derived
from radlake.features.filters.convolutional import Convolutional, Pooling
from radlake.features.filters.wavelet import WaveletName

if TYPE_CHECKING:
    from radlake.features.region import Region
    from radlake.imaging.field import Field, Floats

MAX_LEVEL = 8


class SeparableWavelet(Convolutional):
    """A low-pass or high-pass kernel along each axis.

    Its image has a name like `wavelet-db3-LLH-1-mean`.

    Attributes:
        wavelet: PyWavelets' name for it, such as `db3`.
        band: L or H along x, y and z, such as `LLH`; two letters by slice.
        level: Earlier levels are low-pass, and each level spreads the kernel's taps twice as far.
        pooling: If given, the responses of all right-angle rotations are pooled in this way.
    """

    name = "wavelet"

    wavelet: WaveletName
    band: str
    level: int = pydantic.Field(1, ge=1, le=MAX_LEVEL)
    pooling: Pooling | None = None

    @pydantic.model_validator(mode="after")
    def _check_band(self) -> Self:
        if not re.fullmatch(f"[LH]{{{len(self.axes)}}}", self.band):
            raise ValueError(f"band '{self.band}' must have {len(self.axes)} letters, each L or H")
        return self

    @property
    def linear(self) -> bool:
        """Maxima are not."""
        return super().linear and self.pooling != "max"

    def radius(self, spacing_mm: float) -> int:
        """That of all levels together."""
        return len(self._kernel("L")) // 2

    def words(self) -> list[object]:
        """As in `wavelet-db3-LLH-1-mean`."""
        return [self.wavelet, self.band, self.level, self.pooling]

    def description(self) -> str:
        """Name the wavelet, the band, the level and the pooling."""
        pooled = f", {self.pooling}-pooled over rotations" if self.pooling else ""
        return f"the undecimated {self.wavelet} wavelet's {self.band} band at level {self.level}{pooled}"

    def derive(self, image: Field, region: Region) -> Iterator[Derived]:
        """Yield the response map."""
        from radlake.features.convolution import extended, gain_of, pooled

        voxels = extended(image.read, image.shape, region.box, self.margins(region.spacing_mm), self.boundary)
        term = {axis: self._kernel(letter) for axis, letter in zip(self.axes, self.band, strict=True)}
        yield Derived(pooled(voxels, term, self.pooling)[region.inside], gain_of([term]))

    def _kernel(self, letter: str) -> Floats:
        """Join the levels into one kernel. Zeros follow every tap, and one more gives it a centre."""
        import pywt

        wavelet, joined = pywt.Wavelet(self.wavelet), np.ones(1)
        for level in range(self.level):
            spread = np.zeros(wavelet.dec_len * 2**level + 1)
            high = letter == "H" and level == self.level - 1
            spread[: -1 : 2**level] = wavelet.dec_hi if high else wavelet.dec_lo
            joined = np.convolve(joined, spread)
        return joined
