"""Writes normalized images on request, from the stored voxels and maps. Needs no JVM."""

from collections.abc import Collection, Mapping, Sequence
from itertools import groupby
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from radlake.errors import RadlakeError
from radlake.lake.export import select_cells
from radlake.lake.prepared import file_name
from radlake.lake.reader import Lake
from radlake.normalize.maps import Affine, Map


def export_images(
    lake: Lake, folder: Path, *, only: Mapping[str, Sequence[str]], cohort: Collection[str] | None = None
) -> int:
    """Write each chosen cell's image as float32 NIfTI, beside its region's mask; return the images' number.

    The files are `CENTRE/SUBJECT/VISIT,SEQUENCE,PHASE,REGION/NORMALIZATION.nii.gz` and `mask.nii.gz`.
    With `cohort`, the scans whose `scan_id` it lacks are left out.
    """
    columns = ["scan_id", "centre", "subject", "visit", "sequence", "phase", "region", "normalization"]
    cells = select_cells(lake, only)[columns].drop_duplicates().sort_values(columns)
    keys = {(r["scan_id"], r["role"], r["name"]): r["key"] for r in lake.rows("FROM prepared")}
    cells = cells[[(scan, "image", "image") in keys for scan in cells["scan_id"]]]
    if cells.empty:
        raise RadlakeError("These features were imported from a table, so the lake holds no images of them.")
    if cohort is not None:
        cells = cells[cells["scan_id"].isin(cohort)]
    stored = lake.rows("SELECT scan_id, region, normalization, intensity_map FROM normalizations")
    maps = {(r["scan_id"], r["region"], r["normalization"]): r["intensity_map"] for r in stored}
    addresses = lake.locate(keys.values())
    for (scan, region), group in groupby(cells.to_dict("records"), lambda c: (c["scan_id"], c["region"])):
        rows = list(group)
        place = file_name(*(rows[0][part] for part in ("visit", "sequence", "phase", "region")))
        home = folder / file_name(rows[0]["centre"]) / file_name(rows[0]["subject"]) / place
        home.mkdir(parents=True, exist_ok=True)
        image = addresses[keys[scan, "image", "image"]].load()
        sitk.WriteImage(addresses[keys[scan, "region", region]].load().to_sitk(), home / "mask.nii.gz")
        for name in (row["normalization"] for row in rows):
            text = maps.get((scan, region, name)) or maps.get((scan, None, name))
            voxels = (Map.from_json(text) if text else Affine(1.0))(image.array).astype(np.float32)
            sitk.WriteImage(image.with_array(voxels).to_sitk(), home / f"{file_name(name)}.nii.gz")
    return len(cells)
