"""PyRadiomics' functions of a voxel's own intensity."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from radlake.features.filters.base import Derived
from radlake.features.filters.pyradiomics import PyRadiomicsFilter

if TYPE_CHECKING:
    from radlake.features.region import Region
    from radlake.imaging.field import Field, Floats


class Pointwise(PyRadiomicsFilter):
    """A function scaled so that the image's largest magnitude, `peak`, stays as it is."""

    def derive(self, image: Field, region: Region) -> Iterator[Derived]:
        """Yield the image."""
        peak = np.max([(-float(slab.min()), float(slab.max())) for _, slab in image.slabs()])
        yield Derived(self._map(region.values(image).astype(np.float64), peak))

    def _map(self, values: Floats, peak: np.float64) -> Any:
        raise NotImplementedError


class Square(Pointwise):
    """The square."""

    def _map(self, values: Floats, peak: np.float64) -> Any:
        return np.square(values * (1 / np.sqrt(peak)))


class SquareRoot(Pointwise):
    """The magnitude's square root, with the sign kept."""

    def _map(self, values: Floats, peak: np.float64) -> Any:
        return np.sign(values) * np.sqrt(np.abs(values) * peak)


class Logarithm(Pointwise):
    """The logarithm of one more than the magnitude, with the sign kept."""

    def _map(self, values: Floats, peak: np.float64) -> Any:
        return np.sign(values) * np.log(np.abs(values) + 1) * (peak / np.log(peak + 1))


class Exponential(Pointwise):
    """The exponential."""

    def _map(self, values: Floats, peak: np.float64) -> Any:
        return np.exp(np.log(peak) / peak * values)
