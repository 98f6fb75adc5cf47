"""Picks the volumes that a source asks for among the slices of a series.

The subject is the PatientID, and slices are ordered by position. Localisers, single slices, reports and other
objects are ignored. So are radiographs, unless the source's `modality` or `sequence` asks for them.

A volume is one acquisition. Its slices must agree in every standard attribute except those known to change
along a stack, such as position, time, window, tube current and scaling. A series that holds more is refused
with the attribute that differs, until the source has `select`, `phases`, `echo_ms` or `may_vary`.

- Attributes go by their DICOM keywords. A series that lacks the attribute is taken as it is, and one with
  another value is ignored. Siemens', GE's and Philips' private b-values count as `DiffusionBValue`.
- Numbered `phases` count by temporal position, trigger time and acquisition number, then by b-value,
  inversion time, flip angle, tube voltage and acquisition time. Instance numbers order nothing.
- Of magnitude and phase images, the magnitude is taken.
- Acquisitions that follow one another along the table make one volume. If two share the slice at their
  junction, the earlier one's is taken.
- A cine or stack exported as one series per slice is joined; `prefer: latest` settles a repeated slice.
  Series whose UIDs an anonymiser changed, removed or merged are put together again.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from radlake.errors import Refusal
from radlake.readers import dicom_slices as compare
from radlake.readers.dicom_acquisitions import Acquisition, Rules, acquisitions, check_whole, in_order
from radlake.readers.dicom_slices import Slice
from radlake.readers.dicom_values import PROJECTIONS
from radlake.readers.grouping import grouped

Phase = tuple[str | None, int | Mapping[str, object] | None]
"""A name, and which volume it stands for: by its number, or by the values of attributes."""


class Selected(NamedTuple):
    """One volume that is wanted.

    Attributes:
        frame: Its number among the volumes of its stack, if it was taken by that.
        phases: How many volumes are taken from the stack.
        moments: How many points in time the stack has.
    """

    slices: list[Slice]
    notes: list[str]
    phase: str | None
    frame: int | None = None
    phases: int = 1
    moments: int = 1


def matching(slices: list[Slice], wanted: Mapping[str, object]) -> list[Slice]:
    """Keep the slices that have the wanted values. An attribute that none of them has is passed over."""
    described = [compare.selectable(one) for one in slices] if wanted else []
    keep = [True] * len(slices)
    for keyword, value in wanted.items():
        if any(one.get(keyword) is not None for one in described):
            keep = [
                kept and compare.has_value(keyword, one.get(keyword), value)
                for kept, one in zip(keep, described, strict=True)
            ]
    return [one for one, kept in zip(slices, keep, strict=True) if kept]


def stacks(slices: list[Slice]) -> list[list[Slice]]:
    """Group slices by size and direction, leaving out lone ones such as an embedded localiser.

    Raises:
        Refusal: A slice of another size or direction stands where a stack goes on.
    """
    found: list[list[Slice]] = []
    for alike in grouped(slices, _shape).values():
        parallel: list[list[Slice]] = []
        for one in alike:
            stack = next((stack for stack in parallel if stack[0].frame.is_parallel_to(one.frame)), None)
            if stack is None:
                parallel.append([one])
            else:
                stack.append(one)
        found += parallel
    kept = list(filter(_is_volume, found))
    for stack in kept if len(found) > 1 else ():
        check_whole(stack, [one for other in found if other is not stack for one in other])
    return [sorted(stack, key=in_order) for stack in kept]


def _shape(one: Slice) -> tuple[float, float, bool]:
    return one.header["rows"], one.header["columns"], "LOCALIZER" in one.header["image_type"]


def _is_volume(stack: list[Slice]) -> bool:
    if stack[0].header["modality"] in PROJECTIONS:
        return True
    return not _shape(stack[0])[2] and any(one.frame.position != stack[0].frame.position for one in stack)


def select_volumes(
    stack: list[Slice], rules: Rules, phases: Sequence[Phase], own: str | None
) -> list[Selected]:
    """Take the named phases of a stack, or the stack itself, under the phase `own`, if it is one volume.

    Raises:
        Refusal: It holds several volumes, and the phases do not say which to take.
    """
    by_attribute = any(isinstance(which, Mapping) for _, which in phases)
    known = {keyword for one in stack for keyword in compare.selectable(one)} if by_attribute else set()
    described = [
        (name, which) for name, which in phases if isinstance(which, Mapping) and which.keys() & known
    ]
    if described:
        parts = {name: part for name, which in described if (part := matching(stack, which))}
        moments = len({one.frame.time[1] for one in stack})
        return [
            Selected(_numbered(found, None).slices, notes, name, None, len(parts), moments)
            for name, part in parts.items()
            for found, notes in acquisitions(part, rules)
        ]
    selected = []
    for found, notes in acquisitions(stack, rules):
        if len(found) == 1:
            selected.append(Selected(found[0].slices, notes, own))
            continue
        moments = len({tuple(one.slices[0].frame.time) for one in found})
        for name, which in phases:
            index = which if isinstance(which, int) else None
            volume = _numbered(found, index)
            told = [f"took the volume with {values}" for values in [_values(volume, found)] if values]
            selected.append(Selected(volume.slices, notes + told, name, index, len(phases), moments))
    return selected


def _values(volume: Acquisition, found: list[Acquisition]) -> str:
    return ", ".join(
        f"{keyword} {compare.shown_value(value)}"
        for keyword, value in volume.values.items()
        if not compare.is_mark(value) and any(other.values.get(keyword) != value for other in found)
    )


def _numbered(found: list[Acquisition], index: int | None) -> Acquisition:
    """Take the only volume, or one of several by its number."""
    if len(found) == 1:
        return found[0]
    ordered = len({repr(one.order) for one in found}) == len(found) or not found[0].slices[0].is_marked
    if index is not None and index < len(found) and ordered:
        return found[index]
    differing = compare.worded([one.values for one in found]) or "InstanceNumber"
    keyword = differing.split()[0].rstrip(",")
    example = "{ED: 0}, counted from 0" if ordered else f"{{A: {{{keyword}: …}}}}"
    raise Refusal(
        f"it holds {len(found)} volumes, which differ in {differing}; take one with the source's "
        f"'select: {{{keyword}: …}}', or name several with its 'phases', such as {example}"
    )
