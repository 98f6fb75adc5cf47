"""An accepted image's row of `scans`."""

import json
import re

from radlake.ingest.choice import Chosen
from radlake.ingest.manifests import SCAN_COLUMNS
from radlake.ingest.rows import ScanRow

ANISOTROPY = 3
"""Voxels this many times longer than they are wide are flagged."""
NUMBERS = ("field_strength", "slice_thickness_mm")


def scan_row(chosen: Chosen) -> tuple[ScanRow, list[str]]:
    """Return the row, and what `deliveries` should remark on."""
    image, grid = chosen.image, chosen.volume.grid
    attributes, remarks = _attributes(chosen)
    row = {**image.identity._asdict(), **image.columns}
    for name in SCAN_COLUMNS:
        if (cell := attributes.pop(name, None)) is None or name == "modality":
            continue
        number = re.fullmatch(r"(\d+(?:[.,]\d+)?) ?(?:T|mm)?", cell, re.IGNORECASE)
        if name not in NUMBERS:
            row[name] = cell
        elif number:
            row[name] = float(number[1].replace(",", "."))
        else:
            remarks.append(f"left out its {name}, '{cell}', which is not a number")
    if grid:
        row["slice_thickness_mm"] = row.get("slice_thickness_mm") or round(grid.spacing_mm[2], 4)
        if max(grid.spacing_mm) > ANISOTROPY * min(grid.spacing_mm):
            size = " × ".join(f"{step:.3g}" for step in grid.spacing_mm)
            remarks.append(f"its voxels are {size} mm, so three-dimensional texture needs resampling")
    tesla = row.get("field_strength") and f"{row['field_strength']:.2g} T"
    scanner = " ".join(filter(None, (row.get("manufacturer"), row.get("model"), tesla)))
    row["scanner"] = row.get("scanner") or scanner or None
    return ScanRow(
        **row,
        scan_id=image.identity.scan_id,
        person_id=image.delivery.person_id,
        attributes=json.dumps(attributes, sort_keys=True),
        image_key=chosen.volume.key,
        image_digest=chosen.volume.content,
    ), remarks


def _attributes(chosen: Chosen) -> tuple[dict[str, str], list[str]]:
    """Join the manifest rows of one image, which has a row for each region, with the source's constants."""
    values: dict[str, set[str]] = {}
    for image in chosen.copies:
        for name, cell in (image.delivery.assignment.attributes or {}).items():
            values.setdefault(name, set()).add(cell)
    remarks = [
        f"left out '{name}', on which its rows disagree" for name in sorted(values) if len(values[name]) > 1
    ]
    agreed = {name: min(cells) for name, cells in values.items() if len(cells) == 1}
    return chosen.image.delivery.source.constants | agreed, remarks
