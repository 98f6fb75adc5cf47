"""The synthetic study behind `lake.tar.xz`, a frozen lake that release 0.2.0 (commit b23cb7e) wrote.

Running this file with that release writes the archive again: `python -m tests.lake.format_1.cohort FOLDER`.
The lake has DICOM and NIfTI scans, preprocessing, a standard, two harmonizations, a model, a forgotten
person, an enrolled centre, scans that came after the freeze, and predictions.
"""

import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import SimpleITK as sitk
import yaml

from radlake.imaging.volume import Volume
from tests.synthetic_dicom import write_rtstruct, write_series

STUDY = {
    "name": "format-1",
    "lake": "lake",
    "sources": [
        {
            "path": "incoming",
            "images": "{centre}/{subject}/{sequence}.nii.gz",
            "masks": "{centre}/{subject}/seg.nii.gz",
        },
        {"path": "pacs", "centre": "north", "name": "pacs"},
    ],
    "regions": {"tumour": [1, "GTV"]},
    "clinical": {"path": "clinical.csv", "columns": ["age", "days", "event"]},
    "preprocessing": {"reorient": True},
    "normalizations": ["zscore", "nyul"],
    "extraction": {
        "params": {"featureClass": {"firstorder": ["Mean", "Entropy", "Skewness"], "shape": ["VoxelVolume"]}},
        "bin_counts": [16],
    },
    "harmonization": {"methods": ["combat", "scores+joint"], "batch": ["centre"], "protect": ["age"]},
    "experiments": [
        {"name": "survival", "kind": "survival", "time": "days", "event": "event", "predictors": {"pca": 1}}
        | {"bootstraps": 100}
    ],
}
CENTRES = ("north", "south", "east")


def deliver(folder, centre, numbers, dicom=False):
    """Write some people's scans, and add their rows to the sheet."""
    sheet = folder / "clinical.csv"
    rows = [sheet.read_text() if sheet.exists() else "centre,subject,age,days,event\n"]
    for number in numbers:
        rng, subject = np.random.default_rng([CENTRES.index(centre), number]), f"S{number:02}"
        risk, mask = rng.normal(), np.zeros((6, 8, 8), np.uint8)
        mask[1:5, 2 : rng.integers(5, 8), 2 : rng.integers(5, 8)] = 1
        voxels = (rng.gamma(9, 2, mask.shape) + mask * (12 + 4 * risk)) * (1 + CENTRES.index(centre))
        image = Volume.from_sitk(sitk.GetImageFromArray(voxels.astype(np.int16)))
        if dicom:
            series = write_series(
                folder / "pacs" / subject / "t1", image, subject=subject, SeriesDescription="t1"
            )
            write_rtstruct(folder / "pacs" / subject / "rs.dcm", series, {"GTV": image.with_array(mask)})
        else:
            (home := folder / "incoming" / centre / subject).mkdir(parents=True)
            sitk.WriteImage(image.to_sitk(), home / "T1w.nii.gz")
            sitk.WriteImage(image.with_array(mask).to_sitk(), home / "seg.nii.gz")
        days = 1 + int(rng.exponential(500 * np.exp(-risk)))
        rows.append(f"{centre},{subject},{rng.integers(30, 80)},{days},{int(rng.random() < 0.8)}\n")
    sheet.write_text("".join(rows))


def deliver_first(folder):
    deliver(folder, "north", range(2), dicom=True)
    deliver(folder, "north", range(2, 14))
    deliver(folder, "south", range(20, 34))


def deliver_later(folder):
    deliver(folder, "east", range(40, 50))
    deliver(folder, "north", range(14, 20))


def main(folder):
    def radlake(command, *options):
        done = subprocess.run([sys.executable, "-m", "radlake", command, folder / "study.yaml", *options])
        assert done.returncode in (0, 3)

    folder.mkdir()
    (folder / "study.yaml").write_text(yaml.safe_dump(STUDY))
    deliver_first(folder)
    radlake("ingest")
    radlake("forget", "S33")
    radlake("run")
    radlake("freeze")
    deliver_later(folder)
    radlake("run")
    radlake("enrol", "east")
    radlake("run")
    radlake("predict")
    with tarfile.open(folder / "lake.tar.xz", "w:xz") as archive:
        for name in ("study.yaml", "lake/study.json", "lake/tables"):
            archive.add(folder / name, name)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
