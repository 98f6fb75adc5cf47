"""What the matching methods share: a scan's landmarks, and the standard learned from a population's.

`nyul` and `histogram-matching` learn one standard per sequence from the scans in the study's `reference`, by
default all of them. The template is the reference scan whose histogram is nearest to the median histogram.

- **A delivery changes the reference set.** The standard is refitted and the run says so. Features are
  recomputed where the map changed.
- `radlake freeze`: Today's standards are kept, whatever is delivered and whatever `reference` then says.
- **A frozen template's subject is forgotten.** A new template is chosen and frozen in its place.
- **A sequence has no reference scan.** Its scans are refused for that normalization.

`nyul` is the "HM" of Salome et al. and the "PLHM" of Campello et al., whose own "HM" is `histogram-matching`.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from radlake.errors import Refusal
from radlake.normalize import histogram_matching, nyul
from radlake.normalize.maps import Piecewise
from radlake.normalize.options import Normalization
from radlake.normalize.sample import Sample

SCALED_FRACTIONS = (0.01, 0.99)
"""The quantiles that go to the ends of `output_range`."""
OUTPUT_RANGE = (0.0, 2.0)
"""Gives a region the 20 to 80 grey levels that Campello et al. report at a bin width of 0.05."""


@dataclass(frozen=True)
class _Matcher:
    fractions: NDArray[np.float64]
    learn: Callable[[NDArray[np.float64]], tuple[NDArray[np.float64], int | None]]
    match: Callable[[NDArray[np.float64], NDArray[np.float64]], Piecewise]

    def ends(self, landmarks: NDArray[np.float64]) -> NDArray[np.float64]:
        return landmarks[..., self.fractions.searchsorted(SCALED_FRACTIONS)]


_MATCHERS = {
    name: _Matcher(module.FRACTIONS, module.learn, module.match)
    for name, module in (("nyul", nyul), ("histogram-matching", histogram_matching))
}


@dataclass(frozen=True)
class Standard:
    """A population fit: the intensities that every scan's landmarks are taken to.

    Attributes:
        method: nyul or histogram-matching.
        targets: One for each of the method's landmarks.
    """

    method: str
    targets: tuple[float, ...]

    def match(self, landmarks: ArrayLike) -> Piecewise:
        """Return the map of a scan with these landmarks."""
        return _MATCHERS[self.method].match(np.asarray(landmarks, np.float64), np.array(self.targets))

    def to_json(self) -> str:
        """Serialise without loss."""
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> Standard:
        """Invert `to_json`."""
        fields = json.loads(text)
        return cls(fields["method"], tuple(fields["targets"]))


def find_landmarks(sample: Sample, method: str) -> NDArray[np.float64]:
    """Return all that a matching method needs to know of one scan.

    Raises:
        Refusal: If nearly every voxel has the same value.
    """
    matcher = _MATCHERS[method]
    landmarks = sample.quantiles(matcher.fractions)
    low, high = matcher.ends(landmarks)
    if low == high:
        raise Refusal(
            f"the 1st and 99th percentiles of the {sample.over} are both {low:g}, which leaves no spread "
            "to match; check the image, or fit the map over other voxels"
        )
    return landmarks


def learn(landmarks: Sequence[ArrayLike], normalization: Normalization) -> tuple[Standard, int | None]:
    """Learn a standard from each reference scan's landmarks.

    Returns:
        The standard, and the position of the scan that it was copied from, if it is a template.
    """
    if not len(landmarks):
        raise Refusal(f"{normalization.label} has no usable reference scan to learn from")
    matcher, rows = _MATCHERS[normalization.method], np.array(landmarks, np.float64)
    low, high = np.hsplit(matcher.ends(rows), 2)
    targets, template = matcher.learn((rows - low) / (high - low))
    bottom, top = normalization.output_range or OUTPUT_RANGE
    return Standard(normalization.method, tuple((bottom + (top - bottom) * targets).tolist())), template
