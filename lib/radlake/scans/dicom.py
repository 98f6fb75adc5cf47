"""Reads one scan and region from a DICOM folder, with every check that ingestion makes of a delivery.

The folder is read with every check of a study, so CT comes in HU and PET in SUV. Of several series, the one
that the region was drawn on is taken. `--region` is needed when there are several regions, and the refusal
lists their names. In a list of scans, `Image` may be such a folder, and `Mask` may then be blank.

A series that holds several echoes or phases is refused; a study file has the settings that choose among them.
The folder may hold 20,000 files.
"""

import json
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NoReturn

from radlake.errors import Refusal
from radlake.extract.volumes import VolumeRow
from radlake.imaging.volume import Volume
from radlake.ingest.assignments import Assignment, PersonIds
from radlake.ingest.deliveries import Contents, Delivery
from radlake.ingest.headers import Describer, HeaderTask
from radlake.ingest.listing import list_files
from radlake.ingest.person import decide
from radlake.ingest.readings import Readings
from radlake.ingest.rows import NO_REGION, AcceptedFile
from radlake.keys import NONE
from radlake.readers.source_options import Source, matches
from radlake.study.file import study_from
from radlake.study.study import Study

NAME = "scan"
"""Stands for the subject and the sequence, which a single scan does not need."""
MODALITIES = ["CT", "MR", "PT", "NM", "MG", "DX", "CR"]
MAX_FILES = 20_000
SHOWN_REASONS = 6


def read_dicom(
    folder: Path, outlines: Path | None = None, region: str | None = None, *, outlined: bool = True
) -> tuple[Volume, Volume | None, list[str]]:
    """Return the image, the region on its grid, and what was repaired or flagged.

    Args:
        folder: Holds the series, at any depth. Of several series, the outlined one is taken.
        outlines: An RTSTRUCT or SEG, or a folder with one; by default it is in `folder`.
        region: Its region's name, unless it has only one.
        outlined: False reads the image alone.

    Raises:
        Refusal: If that does not make exactly one scan with one region.
    """
    source = {"path": str(folder.absolute()), "centre": NAME, "sequence": NAME, "modality": MODALITIES}
    source |= {"prefer": ["outlined"]}
    regions = {"region": [region]} if region else {}
    study = study_from(
        {"name": NAME, "lake": "never-opened", "sources": [source], "regions": regions}, folder
    )
    inside, holder = list(_deliveries(study, folder)), outlines or folder
    structures = [one for one in (_deliveries(study, outlines) if outlines else inside) if _is_outlines(one)]
    deliveries = [one for one in inside if not _is_outlines(one)] + (
        _holding(structures, holder, region) if outlined else []
    )
    with Readings(NAME, [], {}, {}, _nothing_stored, is_new=True, excuse=None) as readings:
        person = decide(study, deliveries, readings)
        stored = {row.key: row.data for row in readings.rows() if isinstance(row, VolumeRow)}
    verdicts = person.account.rows()
    if len(person.scans) != 1 or len(person.regions) != outlined:
        unused = [each for each in verdicts if each.status != "accepted"]
        grave = [each for each in unused if each.status != "ignored"] or unused
        reasons = " | ".join(f"{each.item}: {each.reason}" for each in grave[:SHOWN_REASONS])
        raise Refusal(
            f"{folder} does not give one scan{' with its region' * outlined} ({reasons or 'no one series'}). "
            "Give a folder of one whole series, or use a study file, whose settings choose and repair series"
        )
    image = Volume.decode(stored[person.scans[0].image_key])
    mask = Volume.decode(stored[person.regions[0].mask_key]) if outlined else None
    notes = [
        f"{each.item}: {remarks}"
        for each in verdicts
        if each.status != "ignored" and (remarks := _remarks(each.reason, accepted=each.status == "accepted"))
    ]
    return image, mask, notes


def _remarks(reason: str, *, accepted: bool) -> str:
    """Leave out what an accepted item became, and that a scan without a study has no region of one."""
    remarks = reason.partition(": ")[2] if accepted else f"not used: {reason}"
    return remarks.partition(NO_REGION)[0].removesuffix("; ")


def _nothing_stored(address: dict[str, Any]) -> NoReturn:
    raise AssertionError("a single scan has no lake")


def _is_outlines(delivery: Delivery) -> bool:
    return delivery.contents.kind == "structures"


def _deliveries(study: Study, place: Path) -> Iterator[Delivery]:
    """Describe a file, or all those under a folder."""
    if not place.exists():
        raise Refusal(f"there is no {place}; correct the path")
    root = place.absolute() if place.is_dir() else place.absolute().parent
    source: Source = study.image_sources[0].model_copy(update={"path": str(root)})
    files = {
        file.location: file for file in islice(list_files(str(place.absolute()), NONE, []), MAX_FILES + 1)
    }
    if len(files) > MAX_FILES:
        raise Refusal(f"{place} holds over {MAX_FILES:,} files; give the folder of one scan")
    listed = [
        file._asdict() | {"key": key, "file": None, "person_id": NAME, "is_transform": False}
        for key, file in files.items()
    ]
    describe = Describer.of(study, {NAME: source}, PersonIds([], set()))
    for row in describe(HeaderTask(NAME, json.dumps(listed))):
        contents, file = Contents(row.kind, row.digest, json.loads(row.header), row.own), files[row.key]
        record = AcceptedFile(NAME, NAME, row.key, row.member, "", "", file.name)
        if row.kind != "file":
            yield Delivery(
                source, Assignment(NAME, NAME, "image"), contents, file, record, file.name, False, False
            )


def _holding(structures: list[Delivery], holder: Path, region: str | None) -> list[Delivery]:
    """Keep the files with the one matching region. Anything else is refused in the command's own terms."""
    if not structures:
        raise Refusal(f"{holder} has no readable RTSTRUCT or SEG; give one, or a mask file, after the folder")
    drawn = {
        part["digest"]: part["name"] for one in structures for part in one.own["parts"] if part["digest"]
    }
    chosen = [digest for digest, name in drawn.items() if region is None or matches(name, (region,))]
    if len(chosen) != 1:
        names = ", ".join(f"'{name}'" for name in sorted(drawn.values())) or "none"
        count = f"{len(chosen)} regions" + (f" called '{region}'" if region else "")
        raise Refusal(
            f"{holder} outlines {count} (it has {names}); choose one with --region, or name its file"
        )
    return [one for one in structures if any(part["digest"] in chosen for part in one.own["parts"])]
