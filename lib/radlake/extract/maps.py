"""Fits the intensity maps of a visit's scans, except those that are stored already."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from radlake.errors import Refusal
from radlake.extract.methods import Normalizing, method_key, slot_of
from radlake.extract.scans import PreparedScan, Read, tissue_lender
from radlake.keys import NONE, digest
from radlake.normalize.fitting import ALGORITHM, fit_map, reaches, sample_for
from radlake.normalize.maps import Map
from radlake.normalize.matching import find_landmarks
from radlake.normalize.options import Normalization
from radlake.normalize.registry import TISSUE_METHODS
from radlake.normalize.scan import Scan

SUMMARY_FRACTIONS = np.linspace(0, 1, 101)

_NO_REFERENCE = (
    "no usable scan of this sequence is in the reference set, so there is nothing to match to; "
    "widen 'reference', or the normalization's 'centres' or 'subject'"
)
_NO_BRAIN = (
    "this sequence is normalized over the brain, and this scan has no mask of it; turn on "
    "preprocessing.brain_extraction or supply a brain_mask, or give the normalization `over: foreground`"
)


@dataclass(frozen=True)
class MapRow:
    """A row of `intensity_maps`."""

    table: ClassVar[str] = "intensity_maps"

    key: str
    person_id: str | None = None
    region: str | None = None
    fitted_over: str | None = None
    voxel_count: int | None = None
    intensity_map: str | None = None
    map_digest: str | None = None
    slope: float | None = None
    intercept: float | None = None
    landmarks: list[float] | None = None
    fit_key: str | None = None
    quantiles_before: list[float] | None = None
    quantiles_after: list[float] | None = None
    flag: str | None = None
    reason: str | None = None

    def holding(self, fitted: Map) -> MapRow:
        """Return the row with a map, and what that does to the scan's quantiles."""
        slope, intercept = fitted.affine or (getattr(fitted, "slope", None), None)
        return replace(
            self,
            intensity_map=fitted.to_json(),
            map_digest=digest(replace(fitted, flag=None).to_json()),
            slope=slope,
            intercept=intercept,
            quantiles_after=np.sort(fitted(np.array(self.quantiles_before))).tolist(),
            flag=fitted.flag,
        )


class ScanMap(NamedTuple):
    """One normalization of a scan.

    Attributes:
        region: The region that it is fitted to; None when it serves all of them.
        row: None when no normalization of the scan needs fitting.
    """

    normalization: Normalization
    region: str | None
    row: MapRow | None

    @property
    def applied(self) -> MapRow | None:
        """The row that decides the features. That of `none` only describes the intensities."""
        return None if self.normalization.method == NONE else self.row


class VisitMaps:
    """The maps of one visit, whose T1-weighted scan is segmented once for all its sequences.

    Attributes:
        new: The rows that were not among the stored ones.
    """

    def __init__(
        self, scans: Sequence[PreparedScan], read: Read, *, person_id: str = "", stored: Iterable[MapRow] = ()
    ) -> None:
        self._lender, self._read, self._person_id = tissue_lender(scans), read, person_id
        self._rows = {row.key: row for row in stored}
        self._loaded: dict[PreparedScan, Scan] = {}
        self.new: list[MapRow] = []

    def fit(
        self,
        scan: PreparedScan,
        normalizations: Sequence[Normalization],
        over: str | None,
        regions: Collection[str],
    ) -> list[ScanMap]:
        """Fit each normalization that applies to a scan; of a matching method, only find the landmarks."""
        entries = [each for each in normalizations if reaches(each, scan.sequence, scan.modality)]
        if all(each.method == NONE for each in entries):
            return [ScanMap(each, None, None) for each in entries]
        lends = any(map(borrows_tissues, entries)) and not scan.has_tissues and self._lender is not scan
        maps = [
            ScanMap(entry, region, self._following(scan, entry, region, over, lends))
            for entry in entries
            for region in (regions if entry.over == "region" else [None])
        ]
        self._loaded.clear()  # A scan's sorted intensities take as much memory as its image.
        return maps

    def complete(self, scan: PreparedScan, how: Normalizing, regions: Collection[str]) -> Iterator[ScanMap]:
        """Give each map of a scan, with its landmarks matched to their standard."""
        for each in self.fit(scan, how.normalizations, how.over, regions):
            row = each.row
            if row is None or row.reason or not each.normalization.is_matching:
                yield each
            elif (
                learned := how.standards.get(slot_of(each.normalization, scan.sequence, each.region))
            ) is None:
                yield each._replace(row=replace(row, reason=_NO_REFERENCE))
            else:
                key = digest("matched", row.key, learned.key)
                if key not in self._rows:
                    matched = learned.standard.match(np.array(row.landmarks))
                    self._add(replace(row, key=key, fit_key=learned.key).holding(matched))
                yield each._replace(row=self._rows[key])

    def _following(
        self, scan: PreparedScan, entry: Normalization, region: str | None, over: str | None, lends: bool
    ) -> MapRow:
        """Fit a map, holding `over: auto` to what it means for the whole sequence."""
        row = self._row(scan, entry, region, lends)
        if over is None or not entry.follows_sequence or row.fitted_over in (over, None):
            return row
        if over == "brain":
            return replace(row, reason=_NO_BRAIN)
        return self._row(scan, entry.model_copy(update={"over": over}), region, lends)

    def _row(self, scan: PreparedScan, entry: Normalization, region: str | None, lends: bool) -> MapRow:
        t1 = self._lender.volumes if self._lender and lends and borrows_tissues(entry) else None
        inputs = (scan.scan_id, scan.modality, scan.volumes, region and (region, scan.regions[region]), t1)
        key = digest("map", ALGORITHM, inputs, method_key(entry), entry.over, entry.options)
        if key not in self._rows:
            row = MapRow(key, self._person_id, region)
            try:
                self._add(self._fitted(row, self._scan(scan, lends), entry, region and scan.regions[region]))
            except Refusal as refusal:
                self._add(replace(row, reason=str(refusal)))
        return self._rows[key]

    def _fitted(self, row: MapRow, scan: Scan, entry: Normalization, mask_key: str | None) -> MapRow:
        mask = self._read(mask_key) if mask_key else None
        sample = sample_for(scan, entry, mask)
        quantiles = sample.quantiles(SUMMARY_FRACTIONS).tolist()
        row = replace(row, fitted_over=sample.over, voxel_count=sample.size, quantiles_before=quantiles)
        if entry.is_matching:
            return replace(row, landmarks=find_landmarks(sample, entry.method).tolist())
        return row.holding(fit_map(scan, entry, region=mask))

    def _add(self, row: MapRow) -> None:
        self._rows[row.key] = row
        self.new.append(row)

    def _scan(self, scan: PreparedScan, lends: bool) -> Scan:
        if scan not in self._loaded:
            own = self._t1 if scan is self._lender else None
            self._loaded[scan] = own or scan.load(self._read, t1=self._t1 if lends else None)
        return self._loaded[scan]

    @cached_property
    def _t1(self) -> Scan | None:
        return self._lender.load(self._read) if self._lender else None


def borrows_tissues(entry: Normalization) -> bool:
    """Tell whether a normalization may read the tissues of the visit's T1-weighted scan."""
    return entry.is_custom or entry.method in TISSUE_METHODS
