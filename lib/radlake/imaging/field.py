"""An image whose intensities are converted only where they are read."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.float64]
Box = tuple[slice, ...]
"""Ranges along z, y and x, each with its start and stop."""

SLAB_VOXELS = 2**17
HELD_VOXELS = 2**23


def grow(box: Box, margin: int | Sequence[int], shape: tuple[int, ...]) -> Box:
    """Add a margin, or one for each axis, on both sides, as far as the image allows."""
    sides = zip(box, margin if isinstance(margin, Sequence) else [margin] * len(box), shape, strict=True)
    return tuple(slice(max(side.start - more, 0), min(side.stop + more, size)) for side, more, size in sides)


def relative_to(box: Box, outer: Box) -> Box:
    """Express a box in the indices of a box around it."""
    return tuple(slice(a.start - b.start, a.stop - b.start) for a, b in zip(box, outer, strict=True))


@dataclass(frozen=True)
class Field:
    """Stored voxels and the conversions still to be applied to them, so that no large image is copied.

    Attributes:
        stored: The voxels, indexed z, y, x.
        steps: Voxel-wise conversions, in order.
    """

    stored: Array
    steps: tuple[Callable[[Array], Array], ...] = ()

    @property
    def shape(self) -> tuple[int, ...]:
        """The size along z, y and x."""
        return self.stored.shape

    def then(self, step: Callable[[Array], Array]) -> "Field":
        """Add a conversion."""
        return replace(self, steps=(*self.steps, step))

    def crop(self, box: Box) -> "Field":
        """Restrict to a box."""
        return replace(self, stored=self.stored[box])

    def read(self, index: Any = ...) -> Array:
        """Return the converted voxels at a NumPy index."""
        voxels: Array = self.stored[index]
        for step in self.steps:
            voxels = step(voxels)
        return voxels

    def held(self) -> "Field":
        """Convert a small image once, ahead of repeated reading."""
        return Field(self.read()) if self.stored.size <= HELD_VOXELS else self

    def slabs(self, axis: int = 0) -> Iterator[tuple[slice, Array]]:
        """Yield the converted image a few slices at a time, with their range along `axis`."""
        size = self.shape[axis]
        step = math.ceil(SLAB_VOXELS * size / self.stored.size)
        for start in range(0, size, step):
            part = slice(start, min(start + step, size))
            yield part, self.read((*[slice(None)] * axis, part))
