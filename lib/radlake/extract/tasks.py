"""What a worker does with one visit of the extract stage."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import ClassVar, TypeAlias
from weakref import WeakValueDictionary

from radlake.extract.maps import MapRow, VisitMaps
from radlake.extract.methods import Measuring, Normalizing
from radlake.extract.scans import PreparedScan, Read
from radlake.extract.vectors import Extracted, VectorRow, VisitVectors
from radlake.imaging.volume import Volume
from radlake.keys import NONE

Kind: TypeAlias = tuple[str, str | None]
"""A sequence and a modality. Scans of one kind share their settings."""


@dataclass(frozen=True)
class Visit:
    """A task: the scans of one person's visit, with the maps and vectors that are stored of that person."""

    key: str
    person_id: str
    scans: list[PreparedScan]
    stored_maps: list[MapRow]
    stored_vectors: list[VectorRow]


@dataclass(frozen=True)
class Surveyed:
    """A row of `surveyed`: a map or the landmarks of a reference scan, ahead of any population fit."""

    table: ClassVar[str] = "surveyed"

    task: str
    person_id: str
    scan_id: str | None = None
    region: str | None = None
    normalization: str | None = None
    map_key: str | None = None
    fitted_over: str | None = None


def survey(visit: Visit, read: Read, methods: Mapping[Kind, Normalizing]) -> Iterator[MapRow | Surveyed]:
    """Fit the maps of a reference visit, and find the landmarks that standards are learned from."""
    reader = _Reader(read)
    maps = VisitMaps(visit.scans, reader.read, person_id=visit.person_id, stored=visit.stored_maps)
    yield Surveyed(visit.key, visit.person_id)
    for scan in visit.scans:
        if (how := methods.get((scan.sequence, scan.modality))) is None or not how.takes(scan.unit):
            continue
        # A scan without regions has no features, but its landmarks still count towards a standard.
        entries = [each for each in how.normalizations if scan.regions or each.is_matching]
        for entry, region, row in maps.fit(scan, entries, how.over, scan.regions):
            if row and not row.reason and entry.method != NONE:
                yield Surveyed(
                    visit.key, visit.person_id, scan.scan_id, region, entry.label, row.key, row.fitted_over
                )
        reader.release()
    yield from maps.new


def extract(
    visit: Visit, read: Read, methods: Mapping[Kind, tuple[Normalizing, Measuring]]
) -> Iterator[MapRow | VectorRow | Extracted]:
    """Fit what is missing of a visit's maps and compute its missing vectors, reading each volume once."""
    reader = _Reader(read)
    maps = VisitMaps(visit.scans, reader.read, person_id=visit.person_id, stored=visit.stored_maps)
    vectors = VisitVectors(
        maps, reader.read, task=visit.key, person_id=visit.person_id, stored=visit.stored_vectors
    )
    for scan in visit.scans:
        if scan.regions:
            yield from vectors.extract(scan, *methods[scan.sequence, scan.modality], scan.regions)
            reader.release()
    yield from maps.new
    yield from vectors.new.values()


def refused(visit: Visit, reason: str) -> Iterator[Extracted]:
    """Refuse every scan of a visit."""
    for scan in (scan for scan in visit.scans if scan.regions):
        names = visit.key, visit.person_id, scan.scan_id, scan.sequence, scan.phase
        yield Extracted(*names, status="refused", reason=reason)


class _Reader:
    """Keeps one scan's volumes until it is done, and any other for as long as something uses it."""

    def __init__(self, read: Read) -> None:
        self._read = read
        self._in_use: WeakValueDictionary[str, Volume] = WeakValueDictionary()
        self._kept: list[Volume] = []

    def read(self, key: str) -> Volume:
        self._kept.append(self._in_use.get(key) or self._in_use.setdefault(key, self._read(key)))
        return self._kept[-1]

    def release(self) -> None:
        self._kept.clear()
