"""The slices of a series as planning sees them, and the attributes in which they differ."""

import math
from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping
from typing import Any, NamedTuple

from radlake.errors import listing
from radlake.readers.dicom_comparison import MARK, SALTED, TECHNIQUE, canonical, kind_of, mark_of, unpacked
from radlake.readers.dicom_fields import COMPARED, UIDS
from radlake.readers.dicom_stacks import Frame
from radlake.readers.grouping import grouped

NOT_MAGNITUDE = {"P", "PHASE", "R", "REAL", "I", "IMAGINARY", "PHASE MAP"}
ECHO, COMPONENT, TEMPORAL = "EchoTime", "ComplexImageComponent", "TemporalPositionIdentifier"
ACQUISITION, TRIGGER, CLOCK = "AcquisitionNumber", "TriggerTime", "AcquisitionTime"
ROUNDING = {"RepetitionTime": 0.2}
"""The share by which a number may differ between slices, where that is not 1%. Gating changes TR."""
SHOWN_ATTRIBUTES, SHOWN_VALUES = 3, 6

Attributes = dict[str, Any]
"""By keyword: a listed attribute's value, or another's mark."""


class Slice(NamedTuple):
    """One frame of one file.

    Attributes:
        file: Whatever stands for the file to the caller.
        place: The frame's index in it.
        header: Its listed tags and marks.
        digest: The hash of its file's pixels.
        number: Its InstanceNumber.
    """

    file: Any
    place: int
    frame: Frame
    header: Mapping[str, Any]
    digest: str
    number: float

    @property
    def is_marked(self) -> bool:
        """False if radlake 0.2.0 described its file, which has since left the source; it is not compared."""
        return "marks" in self.header

    @property
    def component(self) -> str:
        """What part of the complex MR signal it shows; empty for the magnitude."""
        kinds = [self.frame.component, *self.header["image_type"].split("\\")[2:]]
        return next((kind for kind in kinds if kind in NOT_MAGNITUDE), "")


def slices_of(file: Any, header: Mapping[str, Any], own: Mapping[str, Any], digest: str) -> list[Slice]:
    """List the slices of a file from its stored description."""
    frames = (Frame(*values) for values in own["frames"])
    return [
        Slice(
            file, place, frame, {**header, **frame.own} if frame.own else header, digest, own["number"] or 0
        )
        for place, frame in enumerate(frames)
    ]


def attributes(one: Slice) -> Attributes:
    """Everything that must be the same throughout a volume."""
    header, frame = one.header, one.frame
    found = {
        **{keyword: header.get(name) for name, keyword in COMPARED.items()},
        ECHO: frame.echo_ms or None,
        COMPONENT: one.component,
        TEMPORAL: frame.time[0] or None,
    }
    marks = unpacked(header.get("marks", "")) | unpacked(header.get("frame_marks", ""))
    return marks | {keyword: value for keyword, value in found.items() if value not in (None, "")}


def is_mark(value: object) -> bool:
    """Tell a mark from a value."""
    return isinstance(value, str) and bool(MARK.fullmatch(value))


def split(slices: list[Slice], ignored: Collection[str]) -> list[tuple[Attributes, list[Slice]]]:
    """Group slices that agree in every attribute, and give each group's values of those that differ.

    A marked attribute or UID that has another value in every slice counts slices, and splits nothing.
    Slices that radlake 0.2.0 described have no marks, and stay together as they were accepted.
    """
    kinds = list(grouped(slices, _kind).values())
    if len(kinds) == 1:
        return [({}, slices)]
    described = [attributes(kind[0]) for kind in kinds]
    keywords = [k for k in dict.fromkeys(k for one in described for k in one) if k not in ignored]
    if not all(kind[0].is_marked for kind in kinds):
        keywords = [COMPARED["unit"]] if slices[0].header["modality"] == "PT" else []
    columns = {}
    for keyword in keywords:
        values = _rounded(keyword, [one.get(keyword) for one in described])
        distinct = set(values)
        unnamed = keyword in (TEMPORAL, *UIDS.values()) or all(map(is_mark, distinct))
        if len(distinct) > 1 and not (unnamed and len(distinct) == len(slices) > 2):
            columns[keyword] = values
    groups: dict[tuple[Any, ...], list[Slice]] = defaultdict(list)
    for index, kind in enumerate(kinds):
        groups[tuple(values[index] for values in columns.values())] += kind
    return [(dict(zip(columns, values, strict=True)), group) for values, group in groups.items()]


def _kind(one: Slice) -> Hashable:
    """Slices of one kind have the same attributes. Files of a series share one header object."""
    frame = one.frame
    header = (id(one.file), repr(frame.own)) if frame.own else id(one.header)
    return header, frame.echo_ms, frame.component, frame.time[0]


def _rounded(keyword: str, values: list[Any]) -> list[Any]:
    """Give numbers that differ only by rounding the lowest one's value."""
    if keyword in ("SeriesNumber", "Rows", "Columns", TEMPORAL):
        return values
    lowest, start = {}, -math.inf
    for value in sorted({value for value in values if isinstance(value, float)}):
        start = start if math.isclose(value, start, rel_tol=ROUNDING.get(keyword, 0.01)) else value
        lowest[value] = start
    return [lowest.get(value, value) for value in values]


def selectable(one: Slice) -> Attributes:
    """The attributes that a selection can name: also those that may change along a stack."""
    _, trigger, acquisition = one.frame.time
    found = attributes(one) | {CLOCK: clock(one)}
    times = {TRIGGER: trigger, ACQUISITION: acquisition}
    found |= {keyword: value for keyword, value in times.items() if value or keyword in found}
    return found | {COMPONENT: one.component or "MAGNITUDE"}


def is_selectable(keyword: str) -> bool:
    """Tell whether a selection can name an attribute. Salted marks and hashed UIDs match no value."""
    listed = keyword in (*COMPARED.values(), ECHO, COMPONENT, TEMPORAL, ACQUISITION, TRIGGER, CLOCK)
    return (listed and keyword not in UIDS.values()) or kind_of(keyword) == TECHNIQUE


def clock(one: Slice) -> float | None:
    """A slice's AcquisitionTime as the number HHMMSS."""
    minutes, seconds = divmod(int(one.frame.seconds), 60)
    return float(minutes // 60 % 24 * 10_000 + minutes % 60 * 100 + seconds) or None


def has_value(keyword: str, found: object, wanted: object) -> bool:
    """Tell whether an attribute holds what a selection asks for; one of several terms is enough."""
    if found is None:  # Some scanners give the unweighted images no b-value.
        return keyword == "DiffusionBValue" and wanted == 0
    if is_mark(found):
        return found == mark_of(wanted)
    ours, theirs = canonical(found), canonical(wanted)
    try:
        exact = keyword in ("SeriesNumber", TEMPORAL, ACQUISITION, CLOCK)
        return math.isclose(float(ours), float(theirs), rel_tol=0 if exact else 0.01)
    except ValueError:
        return theirs in (ours, *ours.split("\\"))


def worded(groups: list[Attributes]) -> str:
    """Name the attributes in which groups differ, with the values that the lake may hold."""
    columns = {
        keyword: values
        for keyword in dict.fromkeys(keyword for group in groups for keyword in group)
        if len(values := list(dict.fromkeys(group.get(keyword) for group in groups))) > 1
    }
    if UIDS["study"] in columns:  # It salts these marks.
        columns = {k: v for k, v in columns.items() if not any(str(one).startswith(SALTED) for one in v)}
    keywords = sorted(columns, key=lambda keyword: any(map(is_mark, columns[keyword])))
    return listing((name + _listed(name, columns[name]) for name in keywords), most=SHOWN_ATTRIBUTES)


def _listed(keyword: str, values: list[Any]) -> str:
    if keyword in UIDS.values() or any(map(is_mark, values)):
        return " (which some lack)" if None in values else ""
    ordered = sorted(values, key=lambda value: (value is None, isinstance(value, str), value))
    return f" ({listing(map(shown_value, ordered), most=SHOWN_VALUES)})"


def shown_value(value: object) -> str:
    """Spell a listed attribute's value for a message."""
    return "none" if value is None else f"{value:g}" if isinstance(value, float) else f"'{value}'"
