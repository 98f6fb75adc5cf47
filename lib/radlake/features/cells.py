"""What an engine is asked for and what it answers, for each cell of a grid of settings."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from radlake.features.settings import Discretization


class IntensityMap(Protocol):
    """A fitted normalization, acting on each voxel alone."""

    @property
    def affine(self) -> tuple[float, float] | None:
        """The slope and offset, if the map is a straight line."""

    def __call__(self, array: NDArray[Any], /) -> NDArray[np.float64]:
        """Map intensities."""


Cells = Sequence[tuple[IntensityMap | None, Discretization]]
"""Cells that share a map pass the same object; None leaves the intensities as they are."""


@dataclass(frozen=True, eq=False)
class Extracted:
    """One cell's features.

    Attributes:
        values: In the order of `Params.feature_names()`, NaN where undefined.
        grey_levels: How many grey levels occur in the unfiltered region.
        reason: Why some values are undefined.
        flag: Why the values, though defined, deserve caution.
    """

    values: NDArray[np.float64]
    grey_levels: int
    reason: str | None = None
    flag: str | None = None
