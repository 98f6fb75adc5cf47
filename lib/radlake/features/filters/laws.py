"""Laws' texture kernels (1980) and their energy maps, as IBSI 2 defines them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Self

import numpy as np
import pydantic

from radlake.features.filters.base import Derived
from radlake.features.filters.convolutional import MAX_REACH, Convolutional, Pooling

if TYPE_CHECKING:
    from radlake.features.region import Region
    from radlake.imaging.field import Array, Box, Field

KERNELS = {
    "L3": (1, 2, 1),
    "E3": (-1, 0, 1),
    "S3": (-1, 2, -1),
    "L5": (1, 4, 6, 4, 1),
    "E5": (-1, -2, 0, 2, 1),
    "S5": (-1, 0, 2, 0, -1),
    "W5": (-1, 2, 0, -2, 1),
    "R5": (1, -4, 6, -4, 1),
}
"""Level, edge, spot, wave and ripple. Each is scaled to unit length before use."""
RADIUS = 2


class Laws(Convolutional):
    """One kernel along each axis.

    Its image has a name like `laws-L5E5E5-max-energy7`.

    Attributes:
        kernel: Those along x, y and z, such as `L5E5E5`; two by slice.
        pooling: If given, the responses of all right-angle rotations are pooled in this way.
        energy_distance: If given, magnitudes are averaged over the voxels up to this many steps away.
    """

    name = "laws"

    kernel: str
    pooling: Pooling | None = None
    energy_distance: int | None = pydantic.Field(None, ge=0, le=MAX_REACH - RADIUS)

    @pydantic.model_validator(mode="after")
    def _check_kernel(self) -> Self:
        if not re.fullmatch(f"({'|'.join(KERNELS)}){{{len(self.axes)}}}", self.kernel):
            raise ValueError(f"kernel '{self.kernel}' must join {len(self.axes)} of {', '.join(KERNELS)}")
        return self

    @property
    def linear(self) -> bool:
        """Maxima and magnitudes are not."""
        return super().linear and self.pooling != "max" and self.energy_distance is None

    def radius(self, spacing_mm: float) -> int:
        """That of the longest kernel, and of the energy's window."""
        return RADIUS + (self.energy_distance or 0)

    def words(self) -> list[object]:
        """As in `laws-L5E5E5-max-energy7`."""
        return [
            self.kernel,
            self.pooling,
            self.energy_distance is not None and f"energy{self.energy_distance}",
        ]

    def description(self) -> str:
        """Name the kernel, the pooling and the energy's distance."""
        pooled = f", {self.pooling}-pooled over rotations" if self.pooling else ""
        energy = "" if self.energy_distance is None else f", as energy within {self.energy_distance} voxels"
        return f"Laws' {self.kernel} kernel{pooled}{energy}"

    def derive(self, image: Field, region: Region) -> Iterator[Derived]:
        """Yield the response map."""
        from radlake.features.convolution import extended, gain_of, local_mean, pooled

        kernels = [np.array(KERNELS[name], float) for name in re.findall("..", self.kernel)]
        term = {
            axis: np.pad(taps / np.linalg.norm(taps), RADIUS - len(taps) // 2)
            for axis, taps in zip(self.axes, kernels, strict=True)
        }

        def margins(radius: int) -> tuple[int, ...]:
            return tuple(radius * (axis in self.axes) for axis in range(3))

        def response(box: Box) -> Array:
            voxels = extended(image.read, image.shape, box, margins(RADIUS), self.boundary)
            return pooled(voxels, term, self.pooling)

        if self.energy_distance is None:
            yield Derived(response(region.box)[region.inside], gain_of([term]))
        else:
            window = margins(self.energy_distance)
            around = extended(response, image.shape, region.box, window, self.boundary)
            yield Derived(local_mean(np.abs(around, out=around), window)[region.inside])
