"""Three-class fuzzy c-means of a T1-weighted brain (Reinhold et al., 2019).

A tissue mean is weighted by membership. Supplied `csf`, `gm` and `wm` maps are used first; they may be masks
or probabilities, such as FSL FAST's. Otherwise the scan borrows from its visit's T1-weighted scan: the maps
supplied with that, or a three-class fuzzy c-means of its brain. A T1 without contrast is preferred. It must
lie on the same grid, which registration arranges; a T1wce scan with no such T1 is segmented itself.

The fuzziness is 2. The classes start at fixed quantiles and run to convergence, so no seed is needed.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from radlake.errors import Refusal
from radlake.imaging.volume import Volume
from radlake.normalize.sample import CHUNK, Sample

TISSUES = ("csf", "gm", "wm")
"""From dark to bright on T1."""

FITTED_VALUES = 2048
MAX_ITERATIONS = 500
TOLERANCE_SD = 1e-5


def segment_tissues(t1: Volume, brain_mask: Volume) -> dict[str, Volume]:
    """Return float32 memberships of csf, gm and wm, which sum to 1 in the brain and are 0 outside it.

    Raises:
        Refusal: If the brain does not show three classes of intensity.
    """
    inside = (brain_mask.array != 0) & np.isfinite(t1.array)
    values = t1.array[inside]
    if not values.size:
        raise Refusal("the brain mask is empty; supply one that covers the brain")
    maps = np.zeros((len(TISSUES), *inside.shape), np.float32)
    for array, weights in zip(maps, memberships(values, Sample(values.copy(), "brain")), strict=True):
        array[inside] = weights
    return dict(zip(TISSUES, map(t1.with_array, maps), strict=True))


def memberships(values: NDArray[Any], brain: Sample) -> NDArray[np.float32]:
    """Fit the classes to a brain, and return the memberships of `values`, shaped (3, n)."""
    centres = _centres(brain).astype(np.float32)
    weights = np.empty((len(TISSUES), values.size), np.float32)
    for start in range(0, values.size, CHUNK):
        scores = (values[start : start + CHUNK] - np.float32(brain.mean)) / np.float32(brain.std)
        weights[:, start : start + CHUNK] = _memberships(scores.astype(np.float32, copy=False), centres)
    return weights


def _centres(brain: Sample) -> NDArray[np.float64]:
    """Return the three class centres in ascending order, as standard scores."""
    values = brain.thinned(FITTED_VALUES)
    distinct = np.unique(values)
    if distinct.size < len(TISSUES):
        raise Refusal(
            "the T1-weighted brain does not show three tissues; check the image or supply tissue maps"
        )
    scores = (values - brain.mean) / brain.std
    centres: NDArray[np.float64] = (np.quantile(distinct, [0.1, 0.5, 0.9]) - brain.mean) / brain.std
    for _ in range(MAX_ITERATIONS):
        weights = _memberships(scores, centres) ** 2
        previous, centres = centres, weights @ scores / weights.sum(axis=1)
        if np.abs(centres - previous).max() < TOLERANCE_SD:
            break
    return np.sort(centres)


def _memberships(scores: NDArray[Any], centres: NDArray[Any]) -> NDArray[Any]:
    # The small term gives a value that sits on a centre wholly to that class.
    closeness: NDArray[Any] = 1 / ((scores - centres[:, None]) ** 2 + 1e-20)
    closeness /= closeness.sum(axis=0)
    return closeness
