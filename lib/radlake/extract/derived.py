"""Makes the derived regions of a prepared scan, for the preprocess stage and for prediction."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np

from radlake.errors import Refusal
from radlake.extract.scans import PreparedScan, Read
from radlake.extract.volumes import VolumeRow
from radlake.imaging.derived import DerivedRegion, lineage
from radlake.imaging.field import Array
from radlake.imaging.series import Series
from radlake.imaging.volume import Volume
from radlake.keys import digest
from radlake.normalize.scan import Scan


@dataclass(frozen=True)
class Outlined:
    """A task: the scans of one visit, with their drawn regions."""

    key: str
    person_id: str
    visit: str
    scans: list[PreparedScan]
    stored_volumes: list[str]


@dataclass(frozen=True)
class DerivedRow:
    """A row of `derived_regions`."""

    table: ClassVar[str] = "derived_regions"

    task: str
    person_id: str
    scan_id: str
    region: str
    key: str | None = None
    voxel_count: int | None = None
    volume_ml: float | None = None
    reason: str | None = None


def is_mr(scan: Scan) -> bool:
    """Tell whether a scan is MR, by its stated modality or else by its sequence's name."""
    return Series(scan.sequence, scan.image, scan.modality).kind == "MR"


def allowed_voxels(region: DerivedRegion, scan: Scan) -> Array:
    """Mark the voxels that a region's limits leave.

    In MR an exact zero is no measurement: it lies around a stripped brain, or beyond a registered scan's
    field of view. No ring that reaches outwards takes it in.
    """
    voxels = scan.image.array
    outwards = region.ring_mm is not None and region.ring_mm[1] > 0
    allowed: Array = voxels != 0 if outwards and is_mr(scan) else np.ones(voxels.shape, bool)
    if region.within:
        if (brain := scan.brain) is None:
            raise Refusal(
                "it is limited to the brain, and there is no mask of it; turn on "
                "preprocessing.brain_extraction or supply a brain_mask"
            )
        allowed &= brain
    if region.intensity_range:
        allowed &= (voxels >= region.intensity_range[0]) & (voxels <= region.intensity_range[1])
    return allowed


def derive(
    scan: PreparedScan, read: Read, derived: Mapping[str, DerivedRegion]
) -> Iterator[tuple[str, Volume | Refusal]]:
    """Yield each derived region's mask, or why it has none. They must be given in order."""
    loaded, (drawn, _) = scan.load(read), lineage(derived, derived)
    masks = {name: read(scan.regions[name]).array for name in drawn if name in scan.regions}
    for name, region in derived.items():
        try:
            masks[name] = region.make(masks, loaded.image.spacing_mm[::-1], allowed_voxels(region, loaded))
            yield name, loaded.image.with_array(masks[name].view(np.uint8))
        except Refusal as refusal:
            yield name, refusal


def derive_visit(
    visit: Outlined, read: Read, *, derived: Mapping[str, DerivedRegion]
) -> Iterator[VolumeRow | DerivedRow]:
    """Give the derived regions of a visit's scans, and the masks that the lake lacks."""
    stored = set(visit.stored_volumes)
    for scan in visit.scans:
        row = partial(DerivedRow, visit.key, visit.person_id, scan.scan_id)
        for name, mask in derive(scan, read, derived):
            if isinstance(mask, Refusal):
                yield row(name, reason=str(mask))
                continue
            key = digest("derived", visit.person_id, visit.visit, mask.content_key())
            if key not in stored:
                stored.add(key)
                yield VolumeRow(key, visit.person_id, mask.encode())
            count = int(np.count_nonzero(mask.array))
            yield row(name, key, count, count * mask.voxel_ml)


def refused(visit: Outlined, reason: str, *, derived: Mapping[str, DerivedRegion]) -> list[DerivedRow]:
    """Refuse every derived region of a visit."""
    return [
        DerivedRow(visit.key, visit.person_id, scan.scan_id, name, reason=reason)
        for scan in visit.scans
        for name in derived
    ]
