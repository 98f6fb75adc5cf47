"""Makes the manual's pictures from a demo that has been run: `python -m docs.generate.pictures DEMO`."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from matplotlib.figure import Figure

from docs.generate import ROOT

PICTURES = ROOT / "docs/pictures"
FIGURES = {
    "intensities": "intensities-t1wce",
    "batch-effects": "batch-effects",
    "ranking": "survival-nested-ranking",
}
"""The report's figures that the tutorial shows, by their names here."""
OFFLINE = "--disable-background-networking --disable-component-update --disable-sync --disable-quic"


def screenshot(page, picture, *, width=1280, height=905):
    """Photograph the top of a page in Chromium."""
    flags = f"--headless --disable-gpu --no-first-run --hide-scrollbars {OFFLINE}".split()
    if os.geteuid() == 0:
        flags.append("--no-sandbox")  # Chromium does not start as root otherwise.
    with tempfile.TemporaryDirectory() as profile:
        flags += [f"--user-data-dir={profile}", f"--window-size={width},{height}", f"--screenshot={picture}"]
        subprocess.run(["chromium", *flags, page.absolute().as_uri()], check=True, capture_output=True)


def draw_scans(incoming, picture):
    """Draw each centre's first patient through the tumour, all in one grey scale."""
    slices = {}
    for centre in sorted(incoming.iterdir()):
        image, mask = (sitk.ReadImage(min(centre.iterdir()) / f"{name}.nii.gz") for name in ("T1wce", "seg"))
        inside = sitk.GetArrayFromImage(mask)
        level = inside.sum(axis=(1, 2)).argmax()
        slices[centre.name] = sitk.GetArrayFromImage(image)[level], inside[level]
    white = max(np.percentile(voxels, 99.9) for voxels, _ in slices.values())
    figure = Figure(figsize=(8, 3.5), layout="constrained")
    for axes, (name, (voxels, inside)) in zip(figure.subplots(1, len(slices)), slices.items(), strict=True):
        axes.imshow(voxels, cmap="gray", vmin=0, vmax=white)
        axes.contour(inside, [0.5], colors="tab:orange", linewidths=1)
        axes.set(title=name, xticks=[], yticks=[])
    figure.savefig(picture, dpi=100)


def main(demo):
    report = demo / "lake/report"
    draw_scans(demo / "incoming", PICTURES / "scans.png")
    screenshot(report / "report.html", PICTURES / "report.png")
    for name, source in FIGURES.items():
        shutil.copy(report / f"figures/{source}.svg", PICTURES / f"{name}.svg")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
