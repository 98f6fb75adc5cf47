"""Learns each matching method's standard from the reference set, and matches scans to it.

Both need only the scans' landmarks, so the driver does them.
"""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from radlake.keys import digest
from radlake.lake.reader import Lake
from radlake.normalize.fitting import ALGORITHM
from radlake.normalize.matching import Standard, learn
from radlake.normalize.options import Normalization
from radlake.stages.context import Context, Row
from radlake.stages.extract.maps import TABLE, ScanMap, map_columns, with_outcomes
from radlake.stages.extract.stored import fetch
from radlake.study.study import Reference

STAGE = "extract"
_NO_REFERENCE = (
    "no usable scan of this sequence is in the reference set, so there is nothing to match to; "
    "widen 'reference', or the normalization's 'centres' or 'subject'"
)
_COPIED = ("person_id", "region", "fitted_over", "voxel_count", "landmarks", "quantiles_before")


@dataclass(frozen=True)
class _Lesson:
    """One standard to learn, from the landmarks with the keys in `teachers`."""

    key: str
    normalization: Normalization
    sequence: str
    region: str | None
    teachers: list[str]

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
    lessons: dict[str, _Lesson] = {}
    for slot, members in slots.items():
        keys = sorted({str(each.key) for each in members if _teaches(each, context.study.reference)})
        if keys and slot not in fits:
            first, fits[slot] = members[0], digest("standard", ALGORITHM, slot, keys)
            lessons[slot] = _Lesson(fits[slot], first.normalization, first.scan.sequence, first.region, keys)
    missing = context.lake.missing("fits", fits.values())
    if new := [lesson for lesson in lessons.values() if lesson.key in missing]:
        context.append("fits", _learn(context.lake, new))
    _announce(context, lessons, frozen)
    # A template that was forgotten is replaced once, and the freeze then holds its successor.
    repinned = frozen | {slot: key for slot, key in fits.items() if slot in frozen}
    if repinned != frozen:
        context.publish("frozen_fits", [{"slot": slot, "key": key} for slot, key in repinned.items()], STAGE)
    return fits


def _teaches(member: ScanMap, reference: Reference) -> bool:
    scan, entry = member.scan, member.normalization
    in_centres = not entry.centres or scan.centre in entry.centres
    return reference.holds(scan.centre, scan.subject) and in_centres and entry.subject in (None, scan.subject)


def _learn(lake: Lake, lessons: Sequence[_Lesson]) -> Iterator[Row]:
    """Yield the rows of `fits`."""
    keys = {key for lesson in lessons for key in lesson.teachers}
    stored = lake.select(TABLE, keys, ["key", "person_id", "landmarks"]).to_pandas()
    stored = stored.drop_duplicates("key").set_index("key")
    for lesson in lessons:
        rows = stored.loc[lesson.teachers]
        standard, template = learn(list(rows["landmarks"]), lesson.normalization)
        details = {"method": standard.method, "sequence": lesson.sequence, "region": lesson.region}
        yield {
            "key": lesson.key,
            "estimates": standard.to_json(),
            "details": json.dumps(details | {"scans": len(rows)}),
            "person_ids": sorted(set(rows["person_id"])),
            "person_id": None if template is None else rows["person_id"].iloc[template],
        }


def _announce(context: Context, lessons: Mapping[str, _Lesson], frozen: Mapping[str, str]) -> None:
    rows = context.lake.rows("SELECT slot, key FROM current_fits WHERE stage = ?", [STAGE])
    before = {row["slot"]: row["key"] for row in rows}
    for slot, lesson in lessons.items():
        refitted = f"Refitted {lesson} on {len(lesson.teachers):,} reference scans"
        if slot in frozen:
            context.say(f"{refitted}, because its frozen template was forgotten. The new one is frozen.")
        elif before.get(slot, lesson.key) != lesson.key:
            context.say(
                f"{refitted}, because they changed; earlier features may move. `radlake freeze` pins it."
            )


def _matched(context: Context, pairs: Sequence[tuple[ScanMap, str]]) -> list[ScanMap]:
    """Store the map from each scan's landmarks to its standard."""
    keys = [digest("matched", each.key, fit) for each, fit in pairs]
    missing = context.lake.missing(TABLE, keys)
    todo: dict[str, dict[str, str]] = defaultdict(dict)
    for key, (each, fit) in zip(keys, pairs, strict=True):
        if key in missing:
            todo[str(each.key)][key] = fit
    context.append(TABLE, _matched_rows(context.lake, todo))
    return with_outcomes(
        context, [replace(each, key=key) for key, (each, _) in zip(keys, pairs, strict=True)]
    )


def _matched_rows(lake: Lake, todo: Mapping[str, Mapping[str, str]]) -> Iterator[Row]:
    """Yield the new rows, given for each row of landmarks the keys of its maps and of their fits."""
    stored = fetch(lake, "fits", {fit for own in todo.values() for fit in own.values()}, ["estimates"])
    standards = {fit: Standard.from_json(row["estimates"]) for fit, row in stored}
    for source, row in fetch(lake, TABLE, todo, _COPIED):
        for key, fit in todo[source].items():
            fitted = standards[fit].match(row["landmarks"])
            yield row | map_columns(fitted, row["quantiles_before"]) | {"key": key, "fit_key": fit}
