"""The rows that image ingestion stores. `schemas/tables` describes their columns."""

from dataclasses import dataclass
from typing import ClassVar, Literal

from radlake.extract.volumes import VolumeRow

VERSION = 2
"""Raise this when a change to the readers can alter what is stored. The next run then reads every file that
is still at its source again, and names the scans that change."""
STAGE = "images"
"""Marks the rows of `scans` and `deliveries` that are decided per person."""

NO_REGION = "it has no region"

Status = Literal["accepted", "waiting", "ignored", "refused"]


@dataclass(frozen=True)
class FileRow:
    """What a file, or a member of an archive, holds."""

    table: ClassVar[str] = "files"
    kind: str
    digest: str = ""
    header: str = "{}"
    own: str = "{}"
    key: str = ""
    member: int = -1
    person_id: str | None = None
    version: int = VERSION
    vocabulary: str | None = None
    problem: str | None = None
    assignment: str | None = None
    member_name: str | None = None
    personal: list[int] | None = None


@dataclass(frozen=True, order=True)
class AcceptedFile:
    """A file that stays in the study after it leaves the source."""

    table: ClassVar[str] = "accepted_files"
    person_id: str
    source: str
    key: str
    member: int
    anchor: str
    assignment: str
    path: str


@dataclass(frozen=True)
class Reading:
    """What came of reading some files as one image or mask."""

    table: ClassVar[str] = "readings"
    key: str
    person_id: str
    version: int
    volume_key: str | None
    gaps_key: str | None
    refusal: str | None
    details: str


@dataclass(frozen=True)
class ScanRow:
    """An accepted image."""

    table: ClassVar[str] = "scans"
    scan_id: str
    person_id: str
    centre: str
    subject: str
    visit: str
    sequence: str
    phase: str
    sequence_evidence: str
    attributes: str
    image_key: str
    image_digest: str
    modality: str | None = None
    manufacturer: str | None = None
    model: str | None = None
    scanner: str | None = None
    field_strength: float | None = None
    kernel: str | None = None
    slice_thickness_mm: float | None = None
    contrast: str | None = None
    unit: str | None = None
    stage: str = STAGE


@dataclass(frozen=True)
class RegionRow:
    """An accepted region. A preview has not measured it."""

    table: ClassVar[str] = "regions"
    scan_id: str
    person_id: str
    region: str
    mask_key: str
    voxel_count: int | None = None
    volume_ml: float | None = None
    source_volume_ml: float | None = None
    lesions: int | None = None
    touches_border: bool | None = None


@dataclass(frozen=True)
class CompanionRow:
    """A brain mask, tissue map, further stack or transform."""

    table: ClassVar[str] = "companions"
    scan_id: str
    person_id: str
    role: str
    key: str | None = None
    details: str | None = None


@dataclass(frozen=True)
class Verdict:
    """What became of a delivered item."""

    table: ClassVar[str] = "deliveries"
    centre: str
    item: str
    status: Status
    reason: str
    person_id: str | None
    stage: str = STAGE


@dataclass(frozen=True)
class Decided:
    """Says that a person's rows follow from their files. The key is known once those rows are stored."""

    table: ClassVar[str] = "decided"
    person_id: str
    key: str | None = None
    version: int = VERSION


PersonRow = AcceptedFile | Reading | VolumeRow | ScanRow | RegionRow | CompanionRow | Verdict | Decided
