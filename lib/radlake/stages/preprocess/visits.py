"""Plans one task per visit and phase from the lake's metadata, and reads back what the tasks found."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from radlake.keys import digest
from radlake.lake.reader import Lake
from radlake.lake.voxels import Address
from radlake.stages.context import Context, Row

ALGORITHM = 1
"""Raise this whenever a change in `radlake.imaging` alters what preprocessing gives."""

_SCANS = """
SELECT scan_id, person_id, centre, subject, visit, sequence, phase, modality, image_key
FROM scans WHERE image_key IS NOT NULL ORDER BY scan_id
"""
_GAPS = """
SELECT details ->> 'key' AS key, min(details ->> 'blank') AS gaps
FROM volumes WHERE (details ->> '$.facts.finite') = 'false' GROUP BY ALL
"""


@dataclass
class Delivered:
    """The keys in `volumes`, and the transforms, of what was delivered for one scan."""

    sequence: str
    modality: str | None
    image: str
    gaps: str | None = None
    regions: dict[str, str] = field(default_factory=dict)
    companions: dict[str, str] = field(default_factory=dict)
    stacks: list[str] = field(default_factory=list)
    transforms: dict[str, list[list[float]]] = field(default_factory=dict)


@dataclass(frozen=True)
class Visit:
    """The scans of one person, visit and phase.

    Attributes:
        key: The row of `volumes` that holds the visit's summary.
        scope: Part of every key that the visit writes, so that no two tasks write the same row.
        stack_gaps: For each stack of a reconstruction that has non-finite voxels, the key of their mask.
    """

    key: str
    scope: str
    person_id: str
    scans: list[Delivered]
    stack_gaps: dict[str, str]


@dataclass(frozen=True)
class Task:
    """A visit, with the person's rows of `volumes`: the addresses of voxels, and the details of the rest."""

    visit: Visit
    cells: Mapping[str, Address]
    details: Mapping[str, str]


Result = tuple[Row, dict[str, Any]]
"""A row of `scans`, and its entry in the visit's summary."""


def preprocessed_scans(context: Context) -> list[Result]:
    """Run the visits that have no summary yet, and return every scan's result."""
    lake, study = context.lake, context.study
    groups: dict[str, list[Row]] = defaultdict(list)
    for row in lake.rows(_SCANS):
        groups[digest(row["person_id"], row["visit"], row["phase"])].append(row)
    delivered = _delivered(lake, (row for rows in groups.values() for row in rows))
    stacked = any(scan.stacks for scan in delivered.values())
    gaps = {row["key"]: row["gaps"] for row in lake.rows(_GAPS)} if stacked else {}
    visits = []
    for scope, rows in groups.items():
        scans = [delivered[row["scan_id"]] for row in rows]
        stacks = [stack for scan in scans if scan.stacks for stack in (scan.image, *scan.stacks)]
        own = {stack: gaps[stack] for stack in stacks if stack in gaps}
        key = digest("visit", ALGORITHM, scope, scans, study.preprocessing, study.seed, *own.items())
        visits.append(Visit(key, scope, rows[0]["person_id"], scans, own))

    missing = lake.missing("volumes", [visit.key for visit in visits])
    if missing:
        from radlake.stages.preprocess.work import preprocess

        tasks = _tasks(lake, [visit for visit in visits if visit.key in missing])
        work = partial(preprocess, settings=study.preprocessing, seed=study.seed)
        context.compute("volumes", tasks, work, label="Preprocessing visits")
    stored = lake.rows("SELECT key, details FROM volumes WHERE key = task")
    summaries = {row["key"]: row["details"] for row in stored}
    return [
        result
        for visit in visits
        for result in zip(groups[visit.scope], json.loads(summaries[visit.key]), strict=True)
    ]


def _delivered(lake: Lake, scans: Iterable[Row]) -> dict[str, Delivered]:
    delivered = {
        row["scan_id"]: Delivered(row["sequence"], row["modality"], row["image_key"]) for row in scans
    }
    for row in lake.rows("SELECT scan_id, region, mask_key FROM regions"):
        if scan := delivered.get(row["scan_id"]):
            scan.regions[row["region"]] = row["mask_key"]
    for row in lake.rows("SELECT scan_id, role, key, details FROM companions ORDER BY details, key"):
        if not (scan := delivered.get(row["scan_id"])):
            continue
        if row["role"] == "stack":
            scan.stacks.append(row["key"])
        elif row["role"] == "gaps":
            scan.gaps = row["key"]
        elif row["role"] == "transform":
            details = json.loads(row["details"])
            scan.transforms[details["to"]] = details["matrix"]
        else:
            scan.companions[row["role"]] = row["key"]
    return delivered


def _tasks(lake: Lake, visits: Sequence[Visit]) -> list[Task]:
    query = "SELECT person_id, key, details FROM volumes WHERE person_id IN (SELECT unnest(?))"
    details: dict[str, dict[str, str]] = defaultdict(dict)
    for row in lake.rows(query, [sorted({visit.person_id for visit in visits})]):
        details[row["person_id"]][row["key"]] = row["details"]
    cells = lake.locate(key for rows in details.values() for key in rows)
    return [
        Task(visit, {key: cells[key] for key in details[visit.person_id]}, details[visit.person_id])
        for visit in visits
    ]
