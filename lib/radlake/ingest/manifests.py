"""Reads a manifest: one row per image and mask, with the files' paths.

A manifest is a CSV or Excel sheet with these columns. Repeat an image to give it several regions.

- `subject`, `image`: Required. An image is a file, or a folder or zip of DICOM. Paths start from the
  manifest's folder.
- `sequence`: Required, unless the source states it or the image is DICOM.
- `centre`, `visit`, `phase`: The rest of the scan's identity.
- `frame`: The phase's frame in a 4D image and mask, counted from 0.
- `mask`, `region`: A mask, and the region that it holds.
- `brain_mask`: A binary mask.
- `csf`, `gm`, `wm`: Tissue maps: binary, or probabilities from 0 to 1.
- `transform`, `transform_to`: An ITK transform, with this scan as the moving image and `transform_to` as the
  fixed one.
- `plane`: `axial`, `coronal` or `sagittal`, for thick stacks of one sequence.
- `modality`, `manufacturer`, `model`, `scanner`, `field_strength`, `kernel`, `slice_thickness_mm`,
  `contrast`: Fill these columns of `scans`.
- **Any other column.** Kept in `scans.attributes` if the study file names it: as a variable, batch, outcome
  or the like, or just as `variables: {arm: }`. The rest may be personal, so they stay out of the lake, and
  `deliveries` lists their headers. A column is read only from rows that are still in the manifest.
"""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass

from radlake import storage
from radlake.errors import Refusal, StudyError, listing
from radlake.imaging.geometry import PLANES
from radlake.ingest.assignments import Assignment
from radlake.ingest.listing import File, list_files
from radlake.keys import digest
from radlake.readers.source_options import FIELDS, PATTERN_ROLES, Source
from radlake.readers.tables import fold, parse_table, read_file
from radlake.study.study import Study

ROLES = tuple(PATTERN_ROLES.values())
SETTINGS = (*FIELDS, "frame", "transform_to")
SCAN_COLUMNS = (
    "modality",
    "manufacturer",
    "model",
    "scanner",
    "field_strength",
    "kernel",
    "slice_thickness_mm",
    "contrast",
)
CHOICES = {"plane": PLANES, "transform_to": ("target", "planning_ct")}


@dataclass(frozen=True)
class ManifestRow:
    """A manifest's row: the files that it names, or what is wrong with it.

    Attributes:
        files: What it says of each file, the file's name, and the file, or None if that has not arrived.
    """

    number: int
    centre: str | None
    subject: str | None
    files: list[tuple[Assignment, str, File | None]]
    problem: str | None = None


def read_manifest(source: Source, study: Study) -> tuple[Iterator[ManifestRow], tuple[str, ...]]:
    """Read each row and look for its files; return the rows, and the repairs made to find them.

    Of the other columns, only those that the study names are kept: any of them may be personal.

    Raises:
        Refusal: The manifest is missing, is not a table or lacks a column that it needs.
    """
    own = (*SETTINGS, *ROLES, *SCAN_COLUMNS)
    # A header that only resembles a sheet's column must not take its place.
    named, exact = study.named_columns(), {fold(name) for name in (*own, *study.imported_columns())}
    expect = [*(name for name in sorted(named) if fold(name) not in exact), *own]
    parsed = parse_table(read_file(source.location), expect=expect)
    table = parsed.cells
    needed = ["subject", "image", *([] if source.centre else ["centre"])]
    if lacking := [column for column in needed if column not in table]:
        raise Refusal(f"it has no column {' or '.join(lacking)}; name it in the header row")
    unknown = [name for name in table if name not in own and name not in named]
    repairs = [f"left out, as the study file does not name them: {listing(unknown)}"] if unknown else []
    table = table.drop(columns=unknown)
    rows = (
        _row(
            source, number, {name: cell for name, cell in zip(table, cells, strict=True) if cell}, study.lake
        )
        for number, *cells in table.itertuples(name=None)
    )
    return rows, (*parsed.repairs, *repairs)


def _row(source: Source, number: int, cells: dict[str, str], lake: str) -> ManifestRow:
    centre, subject = cells.get("centre", source.centre), cells.get("subject")
    try:
        return ManifestRow(
            number, centre, subject, list(_files(source, _assignment(centre, cells), cells, lake))
        )
    except Refusal as refusal:
        return ManifestRow(number, centre, subject, [], str(refusal))


def _assignment(centre: str | None, cells: dict[str, str]) -> Assignment:
    needed = {"subject": cells.get("subject"), "image": cells.get("image"), "centre": centre}
    if blank := [name for name, cell in needed.items() if not cell]:
        raise Refusal(f"its {blank[0]} is blank; fill it in")
    for name, choices in CHOICES.items():
        if cells.get(name, choices[0]).lower() not in choices:
            raise Refusal(f"its {name} is '{cells[name]}'; use one of: {', '.join(choices)}")
    frame = cells.get("frame")
    if frame and not (re.fullmatch(r"[0-9]{1,6}(\.0*)?", frame) and "phase" in cells):
        raise Refusal(f"its frame is '{frame}'; give a whole number counted from 0, and name it under phase")
    return Assignment(
        centre=centre or "",
        subject=cells["subject"],
        role="image",
        visit=cells.get("visit"),
        sequence=cells.get("sequence"),
        phase=cells.get("phase"),
        plane=cells.get("plane"),
        frame=int(float(frame)) if frame else None,
        transform_to=cells.get("transform_to", "").lower() or None,
    )


def _files(
    source: Source, assignment: Assignment, cells: dict[str, str], lake: str
) -> Iterator[tuple[Assignment, str, File | None]]:
    attributes = {name: cell for name, cell in cells.items() if name not in (*SETTINGS, *ROLES)}
    own = {
        "image": assignment._replace(attributes=attributes),
        "mask": assignment._replace(region=cells.get("region")),
    }
    for role in filter(cells.__contains__, ROLES):
        name = cells[role].replace("\\", "/").rstrip("/")
        one = own.get(role, assignment)._replace(role=role, row=digest(cells["image"]), cell=digest(name))
        location = _resolved(source, name)
        try:
            files = list(list_files(location, lake, []))
        except (FileNotFoundError, NotADirectoryError):
            files = []
        except (OSError, ValueError, StudyError):
            raise Refusal(f"its {role} cannot be opened; check the path and its permissions") from None
        for file in files:
            alone = file.location == location
            path = name if alone else f"{name}/{file.name}"
            yield one._replace(strict=alone), path, file._replace(name=path)
        if not files:
            yield one, name, None


def _resolved(source: Source, name: str) -> str:
    if storage.is_remote(name):
        return name
    folder = source.path or source.location.rpartition("/")[0]
    scheme, mark, root = folder.rpartition("://")
    return scheme + mark + os.path.normpath(name if name.startswith("/") else f"{root}/{name}")
