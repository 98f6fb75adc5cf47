"""Turns the values of a label map, probability map or tissue map into a mask."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from radlake.errors import Refusal, listing
from radlake.formats.volumes import Segment
from radlake.imaging.volume import Volume
from radlake.readers.source_options import matches

ROUNDING = 1e-3
SHOWN = 8


def named_labels(
    segments: Sequence[Segment], names: tuple[str, ...], labels: tuple[int, ...], *, named: bool
) -> tuple[int, ...]:
    """The labels of a region: those whose names in the file's header match, or else the given ones.

    Args:
        segments: The labels that the header names, if any.
        names: Patterns for the region's name.
        labels: The region's numbers.
        named: The file is named after the region, so it needs no label of that name.
    """
    if matching := tuple(segment.label for segment in segments if matches(segment.name, names)):
        return matching
    if segments and names and not (labels or named):
        held = listing((f"{one.label} '{one.name}'" for one in segments), most=SHOWN)
        raise Refusal(
            f"none of the labels that its header names ({held}) matches '{names[0]}'; "
            "add the local name or number to 'regions'"
        )
    return labels


def select(
    labels: Volume, *, wanted: tuple[int, ...], threshold: float | None, named: bool = False
) -> tuple[Volume, list[str]]:
    """Return a mask of 0 and 1, and the repairs made.

    Args:
        labels: The values as delivered; those that are not finite are background.
        wanted: The labels to join. With none, zero and one other value are read as binary.
        threshold: The least probability that counts as inside.
        named: The file is named after the region, so a binary one is that region whatever its value.
    """
    array = _finite(labels.array)
    found = np.unique(array[array != 0])
    whole = np.abs(found - np.rint(found)).max(initial=0) < ROUNDING and not (np.abs(found) < 0.5).any()
    notes = []
    if threshold is not None and found.max(initial=0) <= 1 + ROUNDING and not (whole and wanted):
        inside = array >= threshold
    elif len(found) <= 1 and (named or not wanted or not found.size):
        inside = array != 0
        notes = [f"read the value {value:g} as foreground" for value in found if value != 1]
    elif not whole:
        raise Refusal(
            f"it holds fractional values ({_listed(found)}); for probabilities from 0 to 1, give the "
            "region a 'threshold', such as 0.5"
        )
    else:
        inside = _labelled(array, np.unique(np.rint(found)), wanted)
    return labels.with_array(inside.view(np.uint8)), notes


def _labelled(array: NDArray[Any], found: NDArray[Any], wanted: tuple[int, ...]) -> NDArray[np.bool_]:
    if not wanted and len(found) > 1:
        raise Refusal(
            f"it holds several labels ({_listed(found)}); say which make the region, "
            f"as in 'regions: {{tumour: [{_listed(found)}]}}' for all of them"
        )
    present = [label for label in wanted or map(int, found) if label in found]
    if not present:
        raise Refusal(
            f"it has no label {_listed(np.array(wanted))} (found {_listed(found)}); "
            "correct the region's numbers, or state a binary mask's region (in `predict`: --mask REGION=FILE)"
        )
    values = np.rint(array) if array.dtype.kind == "f" else array
    inside = np.zeros(array.shape, bool)
    for label in present:
        inside |= values == label
    return inside


def support(values: Volume, *, binary: bool) -> Volume:
    """Read a brain mask (`binary`), or a tissue map, which may also hold probabilities from 0 to 1."""
    array = _finite(values.array)
    foreground = array[array != 0]
    if not foreground.size:
        raise Refusal("it is empty (0 voxels); deliver it again")
    low, high = foreground.min(), foreground.max()
    if low == high:
        return values.with_array((array != 0).view(np.uint8))
    if binary or low < -ROUNDING or high > 1 + ROUNDING:
        expected = "a binary mask" if binary else "a binary mask, or probabilities from 0 to 1"
        raise Refusal(f"it holds many values, from {low:g} to {high:g}; deliver {expected}")
    return values.with_array(array.clip(0, 1).astype(np.float32))


def _finite(array: NDArray[Any]) -> NDArray[Any]:
    if array.dtype.kind != "f" or (finite := np.isfinite(array)).all():
        return array
    return np.where(finite, array, 0)


def _listed(values: NDArray[Any]) -> str:
    return ", ".join(f"{value:g}" for value in values[:SHOWN]) + (", …" if len(values) > SHOWN else "")
