"""The second pass: one task per scan computes all its missing vectors, sharing work across the grid."""

from __future__ import annotations

import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from importlib import import_module

from radlake.errors import Refusal
from radlake.features.params import Discretization, Params
from radlake.keys import NONE, digest
from radlake.lake.voxels import Address
from radlake.normalize.maps import Map
from radlake.stages.context import Context, Row
from radlake.stages.extract import maps
from radlake.stages.extract.maps import ScanMap
from radlake.stages.extract.stored import fetch

_ENGINES = {"radlake": "radlake.features.grid", "pyradiomics": "radlake.features.reference"}


@dataclass(slots=True)
class Vector:
    """One region of one scan under one normalization and discretization.

    Attributes:
        key: Its row of `vectors`.
        names_key: As in that row, once it is known, and None if it was refused; likewise the next two.
    """

    map: ScanMap
    region: str
    discretization: Discretization
    key: str
    names_key: str | None = None
    grey_levels: int | None = None
    reason: str | None = None


@dataclass(frozen=True)
class _Task:
    """For each mask, the map (as JSON; None for no normalization) and the bins of every missing key."""

    person_id: str
    image: Address
    regions: dict[Address, dict[str, tuple[str | None, Discretization]]]


def extract_vectors(context: Context, fitted: Sequence[ScanMap]) -> list[Vector]:
    """Compute and store what is missing; return every wanted vector with its outcome."""
    if not fitted:
        return []
    params, engine = context.study.extraction.load_params(), context.study.extraction.engine
    vectors = list(_wanted(context, fitted, params))
    if missing := _fill(context, vectors):
        names_key = context.feature_names(params.feature_names())
        work = partial(_extract_scan, params=params, engine=engine, names_key=names_key)
        context.compute("vectors", _tasks(context, missing), work, label="Extracting features")
        _fill(context, missing)
    return vectors


def _fill(context: Context, vectors: Sequence[Vector]) -> list[Vector]:
    """Give the stored vectors their outcomes, and return the others."""
    waiting: dict[str, list[Vector]] = defaultdict(list)
    for vector in vectors:
        waiting[vector.key].append(vector)
    for key, row in fetch(context.lake, "vectors", waiting, ["names_key", "grey_levels", "reason"]):
        for vector in waiting.pop(key, ()):
            vector.names_key = row["names_key"] and sys.intern(row["names_key"])
            vector.grey_levels, vector.reason = row["grey_levels"], row["reason"]
    return [vector for vector in vectors if vector.key in waiting]


def current_rows(vectors: Sequence[Vector]) -> Iterator[Row]:
    """Give the usable vectors as rows of `current_vectors`."""
    for vector in vectors:
        if vector.names_key:
            scan = vector.map.scan
            yield {
                "scan_id": scan.scan_id,
                "person_id": scan.person_id,
                "sequence": scan.sequence,
                "phase": scan.phase,
                "region": vector.region,
                "normalization": vector.map.normalization.label,
                "discretization": vector.discretization.label,
                "harmonization": NONE,
                "key": vector.key,
                "map_key": vector.map.key,
            }


def _wanted(context: Context, fitted: Sequence[ScanMap], params: Params) -> Iterator[Vector]:
    from radlake.features.grid import ALGORITHM  # Loads Numba, which a study of tables can do without.

    extraction = context.study.extraction
    settings = digest(ALGORITHM, extraction.engine, params)
    bins = {each.label: extraction.discretizations(each, params) for each in context.study.normalizations}
    for each in fitted:
        scan = each.scan
        for region in [] if each.reason else each.regions:
            inputs = (scan.scan_id, scan.volumes["image"], scan.regions[region], each.map_digest)
            for discretization in bins[each.normalization.label]:
                yield Vector(each, region, discretization, digest(inputs, settings, discretization.label))


def _tasks(context: Context, missing: Sequence[Vector]) -> list[_Task]:
    keys = {str(vector.map.key) for vector in missing if vector.map.map_digest}
    stored = dict(fetch(context.lake, maps.TABLE, keys, ["intensity_map"]))
    scans = dict.fromkeys(vector.map.scan for vector in missing)
    cells = context.lake.locate(
        key for scan in scans for key in (scan.volumes["image"], *scan.regions.values())
    )
    tasks = {scan: _Task(scan.person_id, cells[scan.volumes["image"]], defaultdict(dict)) for scan in scans}
    for vector in missing:
        scan = vector.map.scan
        text = stored[str(vector.map.key)]["intensity_map"] if vector.map.map_digest else None
        tasks[scan].regions[cells[scan.regions[vector.region]]][vector.key] = (text, vector.discretization)
    return list(tasks.values())


def _extract_scan(task: _Task, *, params: Params, engine: str, names_key: str) -> Iterator[Row]:
    extract_grid = import_module(_ENGINES[engine]).extract_grid
    parse = cache(Map.from_json)  # The engine shares work between cells that pass the same object.
    image = task.image.load()
    for mask, wanted in task.regions.items():
        cells = [(text and parse(text), bins) for text, bins in wanted.values()]
        for key, result in zip(wanted, extract_grid(image, mask.load(), params, cells), strict=True):
            row = {"key": key, "person_id": task.person_id}
            if isinstance(result, Refusal):
                yield row | {"reason": str(result)}
            else:
                reason = "; ".join(filter(None, [result.reason, result.flag])) or None
                found = {"vector": result.values, "grey_levels": result.grey_levels, "reason": reason}
                yield row | found | {"names_key": names_key}
