"""What a night costs as a frozen lake grows, and what a first run holds in the driver.

`python -m tests.benchmarks.bench_nights 2000 20000` builds a lake of each size from tiny synthetic scans at
three centres, under 15 normalizations × 5 bin counts, four first-order features and two harmonizations. It
freezes the lake, then runs a quiet night and a night with ten new scans.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import nibabel as nib
import numpy as np
import psutil
import yaml

from radlake import open_lake

SHAPE = (8, 8, 6)
OVER = ("image", "foreground", "brain", "region")
STUDY = {
    "name": "nights",
    "lake": "lake",
    "sources": {
        "path": "incoming",
        "images": "{centre}/{subject}/{sequence}.nii",
        "masks": "{centre}/{subject}/seg.nii",
        "brain_masks": "{centre}/{subject}/brain.nii",
    },
    "normalizations": [
        "none",
        *({"method": method, "over": over} for method in ("zscore", "rescale", "nyul") for over in OVER),
        "zscore",
        "nyul",
    ],
    "extraction": {
        "params": {"featureClass": {"firstorder": ["Mean", "Variance", "Skewness", "Entropy"]}},
        "bin_counts": [16, 32, 48, 64, 128],
    },
    "harmonization": {"methods": ["combat", "shrinkage"], "batch": ["centre"]},
}


class Cost(NamedTuple):
    """CPU seconds of the driver and of all processes, the driver's peak, and what the tables gained."""

    wall: float
    driver_cpu: float
    cpu: float
    driver_mb: float
    written_mb: float
    commits: int


def nifti(array):
    return nib.Nifti1Image(array, np.eye(4)).to_bytes()


def deliver(folder, numbers):
    brain, region = np.zeros((2, *SHAPE), np.uint8)
    brain[1:-1, 1:-1], region[2:6, 2:6, 1:5] = 1, 1
    masks, header = {"brain": nifti(brain), "seg": nifti(region)}, nifti(np.zeros(SHAPE, np.int16))[:352]
    for number in numbers:
        centre = number % 3
        voxels = (np.random.default_rng(number).gamma(9, 20, SHAPE) + 90 * region) * (1 + centre)
        (home := folder / "incoming" / f"centre{centre}" / f"P{number}").mkdir(parents=True)
        for name, content in (masks | {"T1w": header + voxels.astype(np.int16).tobytes("F")}).items():
            (home / f"{name}.nii").write_bytes(content)


def sizes(lake):
    return {file: file.stat().st_size for file in lake.glob("tables/**/*") if file.is_file()}


def measured(*arguments, lake):
    """Run a command, sampling the CPU time of each process that it starts."""
    before, began, seconds, peak = sizes(lake), time.perf_counter(), {}, 0
    run = psutil.Popen([sys.executable, "-m", "radlake", *arguments], stdout=subprocess.DEVNULL)
    while run.poll() is None:
        try:
            peak = max(peak, run.memory_info().rss)
            seconds |= {each.pid: sum(each.cpu_times()[:2]) for each in [run, *run.children(recursive=True)]}
        except psutil.NoSuchProcess:
            continue
        time.sleep(0.1)
    assert run.returncode == 0
    new = {file: size for file, size in sizes(lake).items() if file not in before}
    return Cost(
        time.perf_counter() - began,
        seconds[run.pid],
        sum(seconds.values()),
        peak / 1e6,
        sum(new.values()) / 1e6,
        sum(file.suffix == ".json" for file in new),
    )


def nights(folder, n_scans):
    study, lake = folder / "study.yaml", folder / "lake"
    deliver(folder, range(n_scans))
    study.write_text(yaml.safe_dump(STUDY))
    yield "first run", measured("run", study, lake=lake)
    measured("freeze", study, lake=lake)
    measured("run", study, lake=lake)
    yield "quiet night", measured("run", study, lake=lake)
    deliver(folder, range(n_scans, n_scans + 10))
    yield "ten new scans", measured("run", study, lake=lake)
    assert open_lake(study).rows("SELECT count(*) AS n FROM current_vectors") == [{"n": 225 * (n_scans + 10)}]


if __name__ == "__main__":
    print("| Scans | Run | Wall, s | Driver, CPU s | All, CPU s | Driver, MB | Written, MB | Commits |")
    print("|--:|---|--:|--:|--:|--:|--:|--:|")
    for size in map(int, sys.argv[1:] or (200, 2000)):
        with tempfile.TemporaryDirectory() as scratch:
            for name, cost in nights(Path(scratch), size):
                print(f"| {size:,} | {name} | {' | '.join(f'{each:,.1f}' for each in cost)} |", flush=True)
