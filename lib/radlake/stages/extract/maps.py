"""The first pass: fit the missing maps of each scan, and find its landmarks for the matching methods.

One task takes a whole visit, so that its T1 is segmented once for all its sequences.
"""

from __future__ import annotations

import inspect
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import ArrayLike

from radlake.errors import Refusal
from radlake.imaging.volume import Volume
from radlake.keys import NONE, digest
from radlake.lake.voxels import Address
from radlake.normalize.fitting import ALGORITHM, call_method, fit_map, reaches, sample_for
from radlake.normalize.maps import Map
from radlake.normalize.matching import find_landmarks
from radlake.normalize.options import Normalization
from radlake.normalize.registry import NORMALIZATIONS, TISSUE_METHODS, Method
from radlake.normalize.scan import Scan
from radlake.stages.context import Context, Row
from radlake.stages.extract.scans import PreparedScan, tissue_lenders
from radlake.stages.extract.stored import fetch
from radlake.study.study import Study

TABLE = "intensity_maps"
SUMMARY_FRACTIONS = np.linspace(0, 1, 101)


@dataclass(frozen=True, eq=False)
class ScanMap:
    """One normalization of one scan, or of one of its regions.

    Attributes:
        region: The region that it is fitted to; None when it serves all of them.
        t1: The scan that lends its tissue maps.
        key: Its row of `intensity_maps`; None when nothing needs fitting.
        map_digest: As in that row, once it is known; so are `flag` and `reason`.
    """

    scan: PreparedScan
    normalization: Normalization
    region: str | None = None
    t1: PreparedScan | None = None
    key: str | None = None
    map_digest: str | None = None
    flag: str | None = None
    reason: str | None = None

    @property
    def regions(self) -> list[str]:
        """The regions whose features it normalizes."""
        return list(self.scan.regions) if self.region is None else [self.region]


@dataclass(frozen=True)
class _Visit:
    maps: list[ScanMap]
    cells: dict[str, Address]


def fit_maps(context: Context, scans: Sequence[PreparedScan]) -> list[ScanMap]:
    """Fit and store what is missing; return every wanted map with its outcome."""
    methods = {
        each.method: NORMALIZATIONS.find(each.method)
        for each in context.study.normalizations
        if each.is_custom
    }
    maps = list(_wanted(context.study, scans, {name: str(NORMALIZATIONS.version(name)) for name in methods}))
    keyed = {each.key: each for each in maps if each.key}
    missing = context.lake.missing(TABLE, keyed)
    if missing:
        _ship_by_value(methods)
        visits = _visits(context, [each for key, each in keyed.items() if key in missing])
        context.compute(TABLE, visits, partial(_fit_visit, methods=methods), label="Fitting normalizations")
    return with_outcomes(context, maps)


def with_outcomes(context: Context, maps: Sequence[ScanMap]) -> list[ScanMap]:
    """Fill in what the stored rows say. The row of `none` only describes intensities, and decides nothing."""
    keys = {each.key for each in maps if each.key and each.normalization.method != NONE}
    rows = dict(fetch(context.lake, TABLE, keys, ["map_digest", "flag", "reason"]))
    return [replace(each, **rows[each.key]) if each.key in keys else each for each in maps]


def map_columns(fitted: Map, quantiles: ArrayLike) -> dict[str, Any]:
    """Describe a map, and what it does to a scan's quantiles, in the columns of `intensity_maps`."""
    slope, intercept = fitted.affine or (getattr(fitted, "slope", None), None)
    return {
        "intensity_map": fitted.to_json(),
        "map_digest": digest(replace(fitted, flag=None).to_json()),
        "slope": slope,
        "intercept": intercept,
        "quantiles_after": np.sort(fitted(quantiles)).tolist(),
        "flag": fitted.flag,
    }


def _wanted(study: Study, scans: Sequence[PreparedScan], code_keys: Mapping[str, str]) -> Iterator[ScanMap]:
    lenders = tissue_lenders(scans)
    extracted = {scan.sequence for scan in scans if scan.regions}
    for scan in scans:
        entries = [each for each in study.normalizations if reaches(each, scan.sequence, scan.modality)]
        if not scan.regions:
            # It has no features, but its landmarks may still count towards a standard.
            counts = scan.sequence in extracted and study.reference.holds(scan.centre, scan.subject)
            entries = [each for each in entries if counts and each.is_matching]
        if all(each.method == NONE for each in entries):
            yield from (ScanMap(scan, each) for each in entries)
            continue
        lender = lenders.get((scan.person_id, scan.visit))
        for entry in entries:
            borrows = (entry.is_custom or entry.method in TISSUE_METHODS) and not scan.has_tissues
            t1 = lender if borrows and lender is not scan else None
            for region in scan.regions if entry.over == "region" else [None]:
                wanted = ScanMap(scan, entry, region, t1)
                yield replace(wanted, key=_key(wanted, code_keys.get(entry.method, entry.method)))


def _key(wanted: ScanMap, method: str) -> str:
    scan, entry = wanted.scan, wanted.normalization
    region = None if wanted.region is None else (wanted.region, scan.regions[wanted.region])
    inputs = (scan.scan_id, scan.modality, scan.volumes, region, wanted.t1 and wanted.t1.volumes)
    return digest("map", ALGORITHM, inputs, method, entry.over, entry.options)


def _ship_by_value(methods: Mapping[str, Method]) -> None:
    """Have Spark send users' functions themselves, since a worker may be unable to import their modules."""
    from pyspark import cloudpickle

    for module in filter(None, map(inspect.getmodule, methods.values())):
        cloudpickle.register_pickle_by_value(module)


def _visits(context: Context, maps: Sequence[ScanMap]) -> list[_Visit]:
    grouped: dict[tuple[str, str], list[ScanMap]] = defaultdict(list)
    for each in maps:
        grouped[each.scan.person_id, each.scan.visit].append(each)
    needs = [{key for each in visit for key in _volume_keys(each)} for visit in grouped.values()]
    cells = context.lake.locate(key for keys in needs for key in keys)
    return [
        _Visit(visit, {key: cells[key] for key in keys})
        for visit, keys in zip(grouped.values(), needs, strict=True)
    ]


def _volume_keys(wanted: ScanMap) -> list[str]:
    region = [] if wanted.region is None else [wanted.scan.regions[wanted.region]]
    return [*wanted.scan.volumes.values(), *region, *(wanted.t1.volumes.values() if wanted.t1 else ())]


def _fit_visit(visit: _Visit, *, methods: Mapping[str, Method]) -> Iterator[Row]:
    lender = next((each.t1 for each in visit.maps if each.t1), None)
    held: WeakValueDictionary[str, Volume] = WeakValueDictionary()

    def read(key: str) -> Volume:
        """Decode a volume, unless the T1 holds it already, as it usually does the brain mask."""
        return held.get(key) or held.setdefault(key, visit.cells[key].load())

    t1 = lender.load(read) if lender else None
    for prepared, group in groupby(visit.maps, lambda each: each.scan):
        lent = None if prepared.has_tissues else t1
        scan = t1 if t1 and prepared is lender else prepared.load(read, t1=lent)
        yield from _fit_scan(scan, list(group), visit.cells, methods)
        del scan  # Freed before the next scan is decoded.


def _fit_scan(
    scan: Scan, maps: Sequence[ScanMap], cells: Mapping[str, Address], methods: Mapping[str, Method]
) -> Iterator[Row]:
    for region, group in groupby(sorted(maps, key=lambda each: each.region or ""), lambda each: each.region):
        mask = None if region is None else cells[maps[0].scan.regions[region]].load()
        for wanted in group:
            row = {"key": wanted.key, "person_id": wanted.scan.person_id, "region": region}
            try:
                yield row | _fit(scan, wanted.normalization, mask, methods)
            except Refusal as refusal:
                yield row | {"reason": str(refusal)}


def _fit(
    scan: Scan, normalization: Normalization, mask: Volume | None, methods: Mapping[str, Method]
) -> dict[str, Any]:
    sample = sample_for(scan, normalization, mask)
    quantiles = sample.quantiles(SUMMARY_FRACTIONS)
    row = {"fitted_over": sample.over, "voxel_count": sample.size, "quantiles_before": quantiles.tolist()}
    if normalization.is_matching:
        return row | {"landmarks": find_landmarks(sample, normalization.method).tolist()}
    if normalization.is_custom:
        return row | map_columns(
            call_method(methods[normalization.method], sample, scan, normalization), quantiles
        )
    return row | map_columns(fit_map(scan, normalization, region=mask), quantiles)
