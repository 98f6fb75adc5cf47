"""Computes a scan's feature vectors, except those that are stored already."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, ClassVar

from radlake.errors import Refusal
from radlake.extract.maps import ScanMap, VisitMaps
from radlake.extract.methods import Measuring, Normalizing
from radlake.extract.scans import PreparedScan, Read
from radlake.features.params import Discretization
from radlake.keys import digest
from radlake.normalize.fitting import LEFT_ALONE, reaches
from radlake.normalize.maps import Map


@dataclass(frozen=True)
class VectorRow:
    """A row of `vectors`. One that is stored already comes without its values."""

    table: ClassVar[str] = "vectors"

    key: str
    names_key: str
    grey_levels: int | None
    reason: str | None
    person_id: str | None = None
    vector: Any = None


@dataclass(frozen=True)
class Extracted:
    """A row of `extracted`: a vector of a scan, or a remark on the scan, one of its maps or a region."""

    table: ClassVar[str] = "extracted"

    task: str
    person_id: str
    scan_id: str
    sequence: str
    phase: str
    region: str | None = None
    normalization: str | None = None
    discretization: str | None = None
    key: str | None = None
    names_key: str | None = None
    map_key: str | None = None
    grey_levels: int | None = None
    status: str | None = None
    reason: str | None = None


class VisitVectors:
    """The vectors of one visit.

    Attributes:
        new: The rows that were not among the stored ones, by key.
    """

    def __init__(
        self,
        maps: VisitMaps,
        read: Read,
        *,
        task: str = "",
        person_id: str = "",
        stored: Iterable[VectorRow] = (),
    ) -> None:
        self._maps, self._read, self._task, self._person_id = maps, read, task, person_id
        self._stored = {row.key: row for row in stored}
        self.new: dict[str, VectorRow] = {}

    def extract(
        self, scan: PreparedScan, how: Normalizing, what: Measuring, regions: Collection[str]
    ) -> Iterator[Extracted]:
        """Account for these regions of a scan, under every normalization and discretization."""
        row = partial(Extracted, self._task, self._person_id, scan.scan_id, scan.sequence, scan.phase)
        if not how.takes(scan.unit):
            problem = f"its voxels are in {scan.unit} and the other {scan.sequence} scans' in {how.unit}"
            yield row(status="refused", reason=f"{problem}; deliver it in that unit, or as another sequence")
            return
        for entry in how.normalizations:
            if not reaches(entry, scan.sequence, scan.modality):
                yield row(normalization=entry.label, status="ignored", reason=LEFT_ALONE)
        usable = []
        for each in self._maps.complete(scan, how, regions):
            refused, flag = (each.applied.reason, each.applied.flag) if each.applied else (None, None)
            if refused or flag:
                status = "refused" if refused else "accepted"
                yield row(each.region, each.normalization.label, status=status, reason=refused or flag)
            usable += [] if refused else [each]
        for region in regions:
            maps = [each for each in usable if each.region in (None, region)]
            for each, bins, found in self._region(scan, region, maps, what):
                cell = partial(row, region, each.normalization.label, bins.label)
                if isinstance(found, Refusal):
                    yield cell(status="refused", reason=str(found))
                else:
                    map_key = each.row and each.row.key
                    yield cell(
                        found.key, found.names_key, map_key, found.grey_levels, "accepted", found.reason
                    )

    def _region(
        self, scan: PreparedScan, region: str, maps: list[ScanMap], what: Measuring
    ) -> list[tuple[ScanMap, Discretization, VectorRow | Refusal]]:
        cells, missing = [], {}
        for each in maps:
            text, hashed = (
                (each.applied.intensity_map, each.applied.map_digest) if each.applied else (None, None)
            )
            inputs = (scan.scan_id, scan.volumes["image"], scan.regions[region], hashed)
            for bins in what.bins[each.normalization.label]:
                key = digest(inputs, what.settings_key, bins.label)
                cells.append((each, bins, key))
                if key not in self._stored and key not in self.new:
                    missing[key] = text, bins
        refused = self._compute(scan, region, missing, what) if missing else {}
        return [
            (each, bins, refused.get(key) or self.new.get(key) or self._stored[key])
            for each, bins, key in cells
        ]

    def _compute(
        self,
        scan: PreparedScan,
        region: str,
        missing: Mapping[str, tuple[str | None, Discretization]],
        what: Measuring,
    ) -> dict[str, Refusal]:
        parse = cache(Map.from_json)  # The engine shares work between cells that pass the same object.
        cells = [(parse(text) if text else None, bins) for text, bins in missing.values()]
        image, mask = self._read(scan.volumes["image"]), self._read(scan.regions[region])
        results = what.extract(image, mask, cells)
        refused = {}
        for key, result in zip(missing, results, strict=True):
            if isinstance(result, Refusal):
                refused[key] = result
            else:
                reason = "; ".join(filter(None, [result.reason, result.flag])) or None
                self.new[key] = VectorRow(
                    key, what.names_key, result.grey_levels, reason, self._person_id, result.values
                )
        return refused
