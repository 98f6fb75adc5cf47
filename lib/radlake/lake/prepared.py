"""Writes the volumes that features are computed from as NIfTI files. Needs no JVM."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from urllib.parse import quote

import SimpleITK as sitk

from radlake.errors import RadlakeError
from radlake.lake.reader import Lake

_VOLUMES = """
SELECT scan_id, centre, subject, visit, sequence, phase, role, name, key
FROM prepared JOIN scans USING (scan_id) ORDER BY ALL
"""


def file_name(*parts: str) -> str:
    """Percent-encode users' text, so that it names one file and no other folder."""
    return ",".join(quote(part, safe="").replace(".", "%2E") for part in parts)


def export_prepared(
    lake: Lake, folder: Path, *, only: Mapping[str, Sequence[str]], cohort: Collection[str] | None = None
) -> int:
    """Write each scan's image, masks and tissue maps after preprocessing, and return their number.

    The files are `CENTRE/SUBJECT/VISIT,SEQUENCE,PHASE/` and `image`, `brain_mask` or `region,NAME`.

    Args:
        only: The sequences and phases to keep; other keys are ignored.
        cohort: The `scan_id` of the scans to keep.
    """
    rows = lake.sql(_VOLUMES)
    for column in only.keys() & {"sequence", "phase"}:
        rows = rows[rows[column].isin(only[column])]
    rows = rows if cohort is None else rows[rows["scan_id"].isin(cohort)]
    if rows.empty:
        raise RadlakeError(
            "The lake holds no such image; check the sequence and phase, or use `radlake run`."
        )
    addresses = lake.locate(rows["key"])
    for row in rows.to_dict("records"):
        place = file_name(row["visit"], row["sequence"], row["phase"])
        home = folder / file_name(row["centre"]) / file_name(row["subject"]) / place
        home.mkdir(parents=True, exist_ok=True)
        name = file_name(row["role"], *[row["name"]] * (row["role"] == "region"))
        sitk.WriteImage(addresses[row["key"]].load().to_sitk(), home / f"{name}.nii.gz")
    return len(rows)
