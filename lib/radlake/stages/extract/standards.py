"""The second pass: learn each matching method's standard from the reference set, and match scans to it."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from radlake.keys import digest
from radlake.lake.reader import Lake
from radlake.normalize.fitting import ALGORITHM
from radlake.normalize.matching import Standard, learn
from radlake.stages.context import Context, Group, Row
from radlake.stages.extract.maps import TABLE, ScanMap, map_columns, with_outcomes
from radlake.stages.extract.stored import fetch
from radlake.study.normalization import Normalization
from radlake.study.study import Reference

if TYPE_CHECKING:
    import pandas as pd

STAGE = "extract"
_NO_REFERENCE = (
    "no usable scan of this sequence is in the reference set, so there is nothing to match to; "
    "widen 'reference', or the normalization's 'centres' or 'subject'"
)
_COPIED = ("person_id", "region", "fitted_over", "voxel_count", "landmarks", "quantiles_before")


@dataclass(frozen=True)
class _Lesson:
    """One standard to learn."""

    key: str
    normalization: Normalization
    sequence: str
    region: str | None

    def __str__(self) -> str:
        return f"{self.normalization.label} for {self.sequence}" + (
            f" in {self.region}" if self.region else ""
        )


def slot_of(normalization: Normalization, sequence: str, region: str | None) -> str:
    """Identify a standard in `current_fits` and `frozen_fits`; the region counts only with `over: region`."""
    narrowed = (sorted(normalization.centres), normalization.subject)
    settings = (normalization.method, normalization.over, normalization.output_range, narrowed)
    return digest("standard", settings, sequence, region if normalization.over == "region" else None)


def current_standard(lake: Lake, normalization: Normalization, sequence: str, region: str) -> Standard | None:
    """Return the standard behind a cell's current features; None for a method that has none."""
    query = "SELECT estimates FROM fits JOIN current_fits USING (key) WHERE stage = ? AND slot = ?"
    rows = lake.rows(query, [STAGE, slot_of(normalization, sequence, region)])
    return Standard.from_json(rows[0]["estimates"]) if rows else None


def match_to_standards(context: Context, maps: Sequence[ScanMap]) -> tuple[list[ScanMap], dict[str, str]]:
    """Turn the landmarks among `maps` into maps.

    Returns:
        All the maps, and the key of the fit that is in use in each slot.
    """
    finished = []
    slots: dict[str, list[ScanMap]] = defaultdict(list)
    for each in maps:
        if each.normalization.is_matching and not each.reason:
            slots[slot_of(each.normalization, each.scan.sequence, each.region)].append(each)
        else:
            finished.append(each)
    fits = _standards(context, slots)
    for slot in slots.keys() - fits.keys():
        finished += [replace(each, reason=_NO_REFERENCE) for each in slots[slot]]
    pairs = [(each, fit) for slot, fit in fits.items() for each in slots[slot] if each.regions]
    return finished + _matched(context, pairs), fits


def _standards(context: Context, slots: Mapping[str, Sequence[ScanMap]]) -> dict[str, str]:
    """Choose the fit of every slot that can have one, learning those that are not stored."""
    frozen = context.frozen(STAGE)
    lost = context.lake.missing("fits", frozen.values())
    fits = {slot: key for slot, key in frozen.items() if slot in slots and key not in lost}
    groups: dict[str, Group[_Lesson]] = {}
    for slot, members in slots.items():
        keys = sorted({str(each.key) for each in members if _teaches(each, context.study.reference)})
        if keys and slot not in fits:
            first, fits[slot] = members[0], digest("standard", ALGORITHM, slot, keys)
            groups[slot] = Group(
                _Lesson(fits[slot], first.normalization, first.scan.sequence, first.region), keys
            )
    missing = context.lake.missing("fits", fits.values())
    lessons = [group for group in groups.values() if group.task.key in missing]
    context.aggregate("fits", lessons, _learn, label="Learning standards", source=TABLE)
    _announce(context, groups, frozen)
    # A template that was forgotten is replaced once, and the freeze then holds its successor.
    repinned = frozen | {slot: key for slot, key in fits.items() if slot in frozen}
    if repinned != frozen:
        context.publish("frozen_fits", [{"slot": slot, "key": key} for slot, key in repinned.items()], STAGE)
    return fits


def _teaches(member: ScanMap, reference: Reference) -> bool:
    scan, entry = member.scan, member.normalization
    in_centres = not entry.centres or scan.centre in entry.centres
    return reference.holds(scan.centre, scan.subject) and in_centres and entry.subject in (None, scan.subject)


def _learn(lesson: _Lesson, rows: pd.DataFrame) -> Iterator[Row]:
    standard, template = learn(list(rows["landmarks"]), lesson.normalization)
    details = {
        "method": standard.method,
        "sequence": lesson.sequence,
        "region": lesson.region,
        "scans": len(rows),
    }
    yield {
        "key": lesson.key,
        "estimates": standard.to_json(),
        "details": json.dumps(details),
        "person_ids": sorted(set(rows["person_id"])),
        "person_id": None if template is None else rows["person_id"].iloc[template],
    }


def _announce(context: Context, groups: Mapping[str, Group[_Lesson]], frozen: Mapping[str, str]) -> None:
    rows = context.lake.rows("SELECT slot, key FROM current_fits WHERE stage = ?", [STAGE])
    before = {row["slot"]: row["key"] for row in rows}
    for slot, group in groups.items():
        refitted = f"Refitted {group.task} on {len(group.keys):,} reference scans"
        if slot in frozen:
            context.say(f"{refitted}, because its frozen template was forgotten. The new one is frozen.")
        elif before.get(slot, group.task.key) != group.task.key:
            context.say(
                f"{refitted}, because they changed; earlier features may move. `radlake freeze` pins it."
            )


def _matched(context: Context, pairs: Sequence[tuple[ScanMap, str]]) -> list[ScanMap]:
    """Store the map from each scan's landmarks to its standard; the driver can, as it needs no voxels."""
    keys = [digest("matched", each.key, fit) for each, fit in pairs]
    missing = context.lake.missing(TABLE, keys)
    todo = {key: (str(each.key), fit) for key, (each, fit) in zip(keys, pairs, strict=True) if key in missing}
    sources = fetch(context.lake, TABLE, {source for source, _ in todo.values()}, _COPIED)
    stored = fetch(context.lake, "fits", {fit for _, fit in todo.values()}, ["estimates"])
    standards = {fit: Standard.from_json(row["estimates"]) for fit, row in stored.items()}
    rows = []
    for key, (source, fit) in todo.items():
        row = sources[source]
        fitted = standards[fit].match(row["landmarks"])
        rows.append(row | map_columns(fitted, row["quantiles_before"]) | {"key": key, "fit_key": fit})
    context.append(TABLE, rows)
    return with_outcomes(
        context, [replace(each, key=key) for key, (each, _) in zip(keys, pairs, strict=True)]
    )
