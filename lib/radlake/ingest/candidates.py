"""Images that could become a scan, and those among them that come as one file."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from radlake.errors import Refusal
from radlake.ingest.account import Ignored, Item
from radlake.ingest.assembly import FileImage
from radlake.ingest.deliveries import Delivery, Identity
from radlake.ingest.readings import Job
from radlake.readers.sequences import modality_of
from radlake.readers.source_options import Source, matches

MODALITY_NAMES = {"MRI": "MR", "PET": "PT"}


@dataclass(frozen=True, eq=False)
class Image:
    """A candidate for a scan.

    Attributes:
        delivery: Its file, or one of them.
        columns: What its headers or its source say, for its row of `scans`.
        frame: Its frame in a four-dimensional image.
        phases: How many phases are taken from that image.
        instances: For DICOM, the stand-ins of the UIDs of every slice of its series.
        series: For DICOM, the stand-ins of its SeriesInstanceUIDs; a joined stack has several.
    """

    identity: Identity
    item: Item
    delivery: Delivery
    job: Job
    columns: dict[str, Any]
    plane: str | None
    frame: int | None
    phases: int
    notes: list[str] = field(default_factory=list)
    instances: frozenset[str] = frozenset()
    series: frozenset[str] = frozenset()

    @property
    def header(self) -> dict[str, Any]:
        """Its listed DICOM tags, if it has any."""
        return self.delivery.contents.header


def modality_code(name: str) -> str:
    """Spell a modality as DICOM does."""
    return MODALITY_NAMES.get(name.upper(), name.upper())


def check_wanted(source: Source, modality: str | None, description: str) -> None:
    """Apply a source's `modality`, `series` and `ignore_series`."""
    if modality and source.modality and modality not in map(modality_code, source.modality):
        raise Ignored(f"its modality is {modality}, and the source takes {', '.join(source.modality)}")
    if matches(description, source.ignore_series):
        raise Ignored("it matches the source's 'ignore_series'")
    if source.series and not matches(description, source.series):
        raise Ignored("it matches none of the source's 'series'")


def file_images(delivery: Delivery) -> Iterator[Image]:
    """Make a candidate of an image file, or of each named phase in it."""
    source, assignment = delivery.source, delivery.assignment
    sequence = delivery.sequence or source.sequence
    if not sequence:
        raise Refusal(
            "its sequence is not stated; fill the manifest's sequence column, or the source's 'sequence'"
        )
    only = source.modality[0] if len(source.modality) == 1 else None
    stated = (
        (source.constants | (assignment.attributes or {})).get("modality") or modality_of(sequence) or only
    )
    modality = stated and modality_code(stated)
    check_wanted(source, modality, assignment.sequence or sequence)
    columns = {"modality": modality, "sequence_evidence": "stated by the source"}
    phases = delivery.phases()
    for phase, frame in phases:
        if isinstance(frame, dict):
            raise Refusal("only DICOM has attributes; give the source's 'phases' as numbers, counted from 0")
        job = Job(delivery.person_id, FileImage(frame, source.nifti_transform), (delivery.blob,))
        plane = assignment.plane and assignment.plane.lower()
        yield Image(
            delivery.identity(sequence, phase),
            delivery.item,
            delivery,
            job,
            columns,
            plane,
            frame,
            len(phases),
        )
