"""Separates the slices of a series into volumes that are each one acquisition."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import median
from typing import Any

import numpy as np

from radlake.errors import Refusal
from radlake.readers import dicom_slices as compare
from radlake.readers.dicom_slices import ACQUISITION, CLOCK, ECHO, TRIGGER, Attributes, Slice
from radlake.readers.dicom_stacks import by_position, depth_mm
from radlake.readers.grouping import grouped

ECHO_ROUNDING_MS = 0.5
OVERLAPPING = 0.75
"""Slices overlap when they are closer than this share of their thickness."""
PAUSE_S = 5
"""Slices taken further apart than this, with none between, may belong to different passes."""
JUNCTION_SLICES = 3
"""The most positions that consecutive acquisitions may share."""
COUNTED_BY = ("DiffusionBValue", "InversionTime", "FlipAngle", "KVP")
OF_EACH_SERIES = (
    "SeriesNumber",
    "SeriesTime",
    "SeriesDescription",
    "ProtocolName",
    "SequenceName",
    "RepetitionTime",
)
"""What changes along a stack that was exported as one series per slice."""


@dataclass(frozen=True)
class Rules:
    """What a source says about series that hold more than one volume.

    Attributes:
        may_vary: Keywords of attributes that are not compared.
        repeats: `latest` or `earliest`, to choose when a slice was repeated in a series of its own.
    """

    echo_ms: float | None = None
    may_vary: tuple[str, ...] = ()
    repeats: str | None = None


@dataclass(frozen=True)
class Acquisition:
    """One slice for each position, in order; `values` tell it from the others of its series."""

    slices: list[Slice]
    values: Attributes = field(default_factory=dict)

    @property
    def order(self) -> tuple[Any, ...]:
        """Volumes are counted by their time indices, then by `COUNTED_BY`, then by the clock."""
        times = zip(*(one.frame.time for one in self.slices), strict=True)
        numbers = [self.values.get(keyword) or 0.0 for keyword in COUNTED_BY]
        gradient = self.values.get("DiffusionGradientOrientation") or ""
        return *map(median, times), numbers, median(one.frame.seconds for one in self.slices), gradient


def in_order(one: Slice) -> tuple[Any, ...]:
    return one.frame.time, one.frame.seconds, one.number, one.place, one.digest


def check_whole(kept: list[Slice], left_out: list[Slice]) -> None:
    """Refuse to leave out a slice that lies in a gap of the stack, or next to one of its ends."""
    columns = [kept[indices[0]] for indices in by_position([one.frame for one in kept])]
    points = np.array([one.frame.position for one in columns])
    if not kept[0].is_marked:
        return
    if len(points) < 2:
        raise _mixed([_with_geometry(columns[0], left_out[0]), _with_geometry(left_out[0], columns[0])])
    step = float(np.linalg.norm(np.diff(points, axis=0), axis=1).min())
    along = (points[-1] - points[0]) / np.linalg.norm(points[-1] - points[0])
    for one in left_out:
        offsets = one.frame.position - points
        aside = np.linalg.norm(offsets[0] - (offsets[0] @ along) * along)
        if aside < 0.1 * step < np.abs(offsets @ along).min() < 1.5 * step:
            raise _mixed([_with_geometry(columns[0], one), _with_geometry(one, columns[0])])


def _with_geometry(one: Slice, other: Slice) -> Attributes:
    found = compare.attributes(one)
    if not one.frame.is_parallel_to(other.frame):
        same_size = np.allclose(one.frame.spacing, other.frame.spacing, atol=1e-3, rtol=0)
        values = one.frame.orientation if same_size else one.frame.spacing
        name = "ImageOrientationPatient" if same_size else "PixelSpacing"
        return {name: "\\".join(f"{value:.4g}" for value in values)} | found
    return found


def _mixed(groups: list[Attributes]) -> Refusal:
    return Refusal(
        f"its slices differ in {compare.worded(groups)}, so they are not one acquisition; choose with the "
        "source's 'select', or list the attribute under its 'may_vary' if the images are not affected"
    )


def acquisitions(stack: list[Slice], rules: Rules) -> list[tuple[list[Acquisition], list[str]]]:
    """Separate a stack into volumes, in order, with the repairs made; once for each encoding of it.

    Raises:
        Refusal: The volumes are not whole, or cannot be told apart.
    """
    notes: list[str] = []
    kept = _one_echo(_magnitude(stack, notes), rules, notes)
    if len(kept) < len(stack):
        chosen = set(map(id, kept))
        check_whole(kept, [one for one in stack if id(one) not in chosen])
    copies = list(grouped(kept, lambda one: one.header["syntax"]).values())
    if len(copies) > 1 and len({frozenset(round(depth_mm(s.frame), 2) for s in c) for c in copies}) > 1:
        copies = [kept]
    return [_separated(copy, rules, [*notes]) for copy in copies]


def _magnitude(stack: list[Slice], notes: list[str]) -> list[Slice]:
    components = grouped(stack, lambda one: one.component)
    if len(components) == 1 or "" not in components:
        return stack
    notes.append("took the magnitude images")
    return components[""]


def _one_echo(stack: list[Slice], rules: Rules, notes: list[str]) -> list[Slice]:
    echoes = dict(sorted(grouped(stack, lambda one: round(one.frame.echo_ms, 1)).items()))
    if len(echoes) == 1 or all(len(column) == 1 for column in _columns(stack)):
        return stack
    nearest = min(echoes, key=lambda echo: abs(echo - (rules.echo_ms or 0)))
    if not rules.echo_ms or abs(nearest - rules.echo_ms) > ECHO_ROUNDING_MS:
        return stack
    notes.append(f"took the echo at {nearest:g} ms")
    return echoes[nearest]


def _columns(stack: list[Slice]) -> list[list[Slice]]:
    """The distinct images at each position, in order of time: copies count once."""
    columns = []
    for indices in by_position([one.frame for one in stack]):
        column = [stack[index] for index in indices]
        if len(column) > 1:
            copies = grouped(column, lambda one: (*one.frame.moment, one.place, one.digest))
            column = sorted((same[-1] for same in copies.values()), key=in_order)
        columns.append(column)
    return columns


def _separated(stack: list[Slice], rules: Rules, notes: list[str]) -> tuple[list[Acquisition], list[str]]:
    ignored = rules.may_vary
    series = grouped(stack, lambda one: one.header["number"])
    if len(series) > 1 and all(len(_columns(one)) == 1 for one in series.values()):
        ignored, stack = (*ignored, *OF_EACH_SERIES), _without_repeats(stack, rules, notes)
    groups = compare.split(stack, ignored)
    shared_positions = any(len(column) > 1 for column in _columns(stack)) if len(groups) > 1 else False
    echoes = sorted({values.get(ECHO) or 0 for values, _ in groups})
    if shared_positions and len(echoes) > 1:
        raise Refusal(
            f"it holds {len(echoes)} echoes ({', '.join(f'{echo:g}' for echo in echoes)} ms), which differ "
            f"in {ECHO}; choose one with the source's 'echo_ms'"
        )
    if len(groups) > 1 and not _cover_the_same([group for _, group in groups]):
        raise _mixed([values for values, _ in groups])
    found = [
        Acquisition(slices, values | more)
        for values, group in groups
        for slices, more in _in_time(group, ignored, notes)
    ]
    return sorted(found, key=lambda one: one.order) if len(found) > 1 else found, notes


def _without_repeats(stack: list[Slice], rules: Rules, notes: list[str]) -> list[Slice]:
    kept = []
    for column in _columns(stack):
        series = grouped(column, lambda one: one.header["number"] or 0)
        where = f"the slice at {depth_mm(column[0].frame):g} mm"
        if len(series) > 1 and not rules.repeats:
            raise Refusal(
                f"{where} was repeated, with SeriesNumber {' and '.join(f'{n:g}' for n in sorted(series))}; "
                "choose with the source's 'prefer: latest', or remove the outdated series"
            )
        number = max(series) if rules.repeats == "latest" else min(series)
        notes += [f"took {where} from series {number:g}"] * (len(series) > 1)
        kept += series[number]
    return kept


def _cover_the_same(groups: list[list[Slice]]) -> bool:
    """Tell whether groups each show the whole of one region, rather than a share of its slices.

    They must have equally many positions, which coincide or are so close that the slices overlap.
    """
    depths = [[depth_mm(column[0].frame) for column in _columns(group)] for group in groups]
    if len(set(map(len, depths))) > 1 or len(depths[0]) < 2:
        return False
    apart, step = np.ptp(depths, axis=0).max(), np.diff(depths).min()
    thickness = min(group[0].header["thickness_mm"] or 0 for group in groups)
    return bool(apart < step / 10 or apart < min(step, OVERLAPPING * thickness))


def _in_time(
    group: list[Slice], ignored: tuple[str, ...], notes: list[str]
) -> Iterator[tuple[list[Slice], Attributes]]:
    """Separate slices of one technique by when they were taken."""
    columns = _joined_at_junctions(_columns(group), notes)
    counts = sorted({len(column) for column in columns})
    if len(counts) > 1:
        raise _uneven(columns, counts)
    for column in columns if counts[0] > 1 and group[0].is_marked else ():
        if len({one.frame.moment for one in column}) < len(column):
            raise _uneven([column], counts)
    for rank in range(counts[0]):
        yield from _passes([column[rank] for column in columns], ignored, several=counts[0] > 1)


def _joined_at_junctions(columns: list[list[Slice]], notes: list[str]) -> list[list[Slice]]:
    """Where one acquisition ends on the slice that the next begins with, keep the earlier one's."""
    shared = [f"{depth_mm(column[0].frame):g}" for column in columns if len(column) > 1]
    if not shared:
        return columns
    spans: dict[float, list[int]] = {}
    for index, column in enumerate(columns):
        if len({one.frame.time[2] for one in column}) < len(column):
            return columns
        for one in column:
            spans.setdefault(one.frame.time[2], []).append(index)
    runs = sorted(spans.values())
    consecutive = all(
        a[0] < b[0] and a[-1] < b[-1] and a[-1] - b[0] < min(JUNCTION_SLICES, len(a) / 2, len(b) / 2) - 0.5
        for a, b in pairwise(runs)
    )
    if not consecutive:
        return columns
    notes.append(f"consecutive acquisitions both hold the slice at {', '.join(shared)} mm; took the earlier")
    return [[min(column, key=lambda one: one.frame.time[2])] for column in columns]


def _times(one: Slice) -> Attributes:
    return {ACQUISITION: one.frame.time[2], TRIGGER: one.frame.time[1], CLOCK: compare.clock(one)}


def _uneven(columns: list[list[Slice]], counts: list[int]) -> Refusal:
    column = max(columns, key=len)
    differing = compare.worded(list(map(_times, column)))
    where = f"{len(column)} different images at the ImagePositionPatient {depth_mm(column[0].frame):g} mm"
    if len({one.frame.moment for one in column}) < len(column):
        return Refusal(
            f"it holds {where}, some with the same {ACQUISITION}, {TRIGGER} and {CLOCK}, and InstanceNumber "
            "alone cannot order them; remove the outdated copies, or convert each volume to NIfTI"
        )
    return Refusal(
        f"it holds {where} but {counts[0]} at another, differing in {differing}; deliver the rest of every "
        "phase, choose with the source's 'select', or remove the outdated copies"
    )


def _passes(
    slices: list[Slice], ignored: tuple[str, ...], *, several: bool
) -> list[tuple[list[Slice], Attributes]]:
    """Take apart acquisitions whose slices alternate. Those that follow one another make one volume.

    MR acquires alternate slices in separate passes as a rule, so there only overlapping ones are two volumes.
    """
    lead = slices[0]
    extent = math.dist(lead.frame.position, slices[-1].frame.position)
    overlap = extent < OVERLAPPING * (lead.header["thickness_mm"] or 0) * (len(slices) - 1)
    if lead.is_marked and (overlap or lead.header["modality"] != "MR"):
        for keyword, labels in ((ACQUISITION, [s.frame.time[2] for s in slices]), (CLOCK, _bursts(slices))):
            runs = 1 + sum(a != b for a, b in pairwise(labels))
            if keyword not in ignored and runs > len(set(labels)):
                parts = [
                    [one for one, own in zip(slices, labels, strict=True) if own == label]
                    for label in sorted(set(labels))
                ]
                values = [{keyword: _times(part[0])[keyword]} for part in parts]
                if several or not _cover_the_same(parts):
                    raise _mixed(values)
                return list(zip(parts, values, strict=True))
    times = _times(lead) if several else {}
    return [(slices, {keyword: value for keyword, value in times.items() if value is not None})]


def _bursts(slices: list[Slice]) -> list[float]:
    """Label each slice with the start of the run of slices that it was acquired in, without a pause."""
    seconds = sorted({one.frame.seconds for one in slices})
    starts = {seconds[0]: seconds[0]}
    for before, after in pairwise(seconds):
        starts[after] = after if after - before > PAUSE_S else starts[before]
    return [starts[one.frame.seconds] for one in slices]
