"""PyRadiomics' wavelet bands."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import pydantic

from radlake.errors import suggestion
from radlake.features.blocks import Block
from radlake.features.filters.base import Derived
from radlake.features.filters.pyradiomics import PyRadiomicsFilter

if TYPE_CHECKING:
    from radlake.features.region import Region
    from radlake.imaging.field import Field

MAX_LEVEL = 16


def _check_name(wavelet: str) -> str:
    import pywt

    known = pywt.wavelist(kind="discrete")
    if wavelet not in known:
        raise ValueError(f"unknown wavelet '{wavelet}'; {suggestion(wavelet, known)}")
    return wavelet


WaveletName = Annotated[str, pydantic.AfterValidator(_check_name)]


class WaveletOptions(Block):
    """The settings of `Wavelet`.

    Attributes:
        wavelet: PyWavelets' name for the wavelet.
        start_level: How many levels are skipped.
        level: How many levels are kept.
    """

    wavelet: WaveletName = "coif1"
    start_level: int = pydantic.Field(0, ge=0, le=MAX_LEVEL)
    level: int = pydantic.Field(1, ge=1, le=MAX_LEVEL)


class Wavelet(PyRadiomicsFilter, WaveletOptions):
    """Each level's detail bands and the last approximation: `wavelet-LLH` and seven more for one level."""

    @property
    def linear(self) -> bool:
        """Always, since the boundary is periodic."""
        return True

    @property
    def sentence(self) -> str:
        """Count the bands."""
        return f"{len(self.image_names())} {self.wavelet} wavelet bands"

    def image_names(self) -> list[str]:
        """As in `wavelet-LLH` and `wavelet2-LLL`."""
        low, *details = map("".join, itertools.product("LH", repeat=len(self.axes)))
        levels = ["wavelet", *(f"wavelet{level}" for level in range(2, self.level + 1))]
        return [*(f"{level}-{band}" for level in levels for band in details), f"{levels[-1]}-{low}"]

    def derive(self, image: Field, region: Region) -> Iterator[Derived]:
        """Yield the bands."""
        from radlake.features.wavelet import wavelet_bands

        return map(Derived._make, wavelet_bands(image, region, self))
