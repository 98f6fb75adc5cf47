"""Intensity maps: the small frozen results of fitting a normalization to one scan."""

from __future__ import annotations

import json
import math
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from radlake.errors import Refusal


@dataclass(frozen=True)
class Map:
    """A function of intensity alone. Calling it on an array gives float64.

    Attributes:
        flag: What a reader should know about this fit, if anything.
    """

    flag: str | None = field(default=None, kw_only=True, compare=False)

    @property
    def affine(self) -> tuple[float, float] | None:
        """Slope and offset if the map is a straight line, which lets extraction share its work."""
        return None

    def __call__(self, array: ArrayLike) -> NDArray[np.float64]:
        raise NotImplementedError

    def to_json(self) -> str:
        """Serialise without loss."""
        return json.dumps({"kind": type(self).__name__, **asdict(self)})

    @staticmethod
    def from_json(text: str) -> Map:
        """Invert `to_json`."""
        fields = json.loads(text)
        return _KINDS[fields.pop("kind")](**fields)

    def _store(self, **values: Any) -> None:
        for name, value in values.items():
            object.__setattr__(self, name, value)


@dataclass(frozen=True)
class Affine(Map):
    """`slope · I + offset`."""

    slope: float
    offset: float = 0.0

    def __post_init__(self) -> None:
        self._store(slope=float(self.slope), offset=float(self.offset))
        if self.slope == 0 or not (math.isfinite(self.slope) and math.isfinite(self.offset)):
            raise Refusal(f"a map needs a finite, non-zero slope, but got {self.slope}·I + {self.offset}")

    @classmethod
    def standardizing(cls, location: float, scale: float) -> Affine:
        """Return `(I − location) / scale`. The location goes to exactly 0, an edge of every bin width."""
        slope = 1 / scale
        return cls(slope, 0.0 - location * slope)

    @property
    def affine(self) -> tuple[float, float]:
        """Slope and offset."""
        return self.slope, self.offset

    def __call__(self, array: ArrayLike) -> NDArray[np.float64]:
        mapped: NDArray[np.float64] = np.multiply(array, self.slope, dtype=np.float64)
        mapped += self.offset
        return mapped


@dataclass(frozen=True)
class Thresholded(Map):
    """`slope · I`, with every result below `cutoff` set to zero."""

    slope: float
    cutoff: float

    def __call__(self, array: ArrayLike) -> NDArray[np.float64]:
        mapped = np.multiply(array, self.slope, dtype=np.float64)
        return np.where(mapped < self.cutoff, 0.0, mapped)


@dataclass(frozen=True)
class Piecewise(Map):
    """Straight segments that take each landmark to its target.

    Attributes:
        landmarks: Intensities, strictly increasing.
        targets: What they become.
        extrapolate: Continue the end segments; otherwise hold the end targets.
    """

    landmarks: tuple[float, ...]
    targets: tuple[float, ...]
    extrapolate: bool = True

    def __post_init__(self) -> None:
        self._store(landmarks=tuple(map(float, self.landmarks)), targets=tuple(map(float, self.targets)))
        paired = len(self.landmarks) == len(self.targets) >= 2
        finite = np.isfinite([*self.landmarks, *self.targets]).all()
        if not (paired and finite and (np.diff(self.landmarks) > 0).all()):
            raise Refusal("a piecewise map needs two or more increasing landmarks, each with a finite target")

    def __call__(self, array: ArrayLike) -> NDArray[np.float64]:
        x, y, values = self.landmarks, self.targets, np.asarray(array)
        mapped = np.asarray(np.interp(values, x, y))
        if self.extrapolate:
            for beyond, end, inner in (
                (values < np.float64(x[0]), 0, 1),
                (values > np.float64(x[-1]), -1, -2),
            ):
                slope = (y[end] - y[inner]) / (x[end] - x[inner])
                mapped[beyond] += slope * np.subtract(values[beyond], x[end], dtype=np.float64)
        return mapped


_KINDS: dict[str, type[Map]] = {kind.__name__: kind for kind in (Affine, Thresholded, Piecewise)}
