"""Whole runs, in wall time with two workers: against the bare kernels, and as scans and workers grow.

Name the parts to run: `python -m tests.benchmarks.bench_run overhead workers growth`.
"""

import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import psutil
import yaml
from scipy.ndimage import center_of_mass

from radlake import open_lake
from radlake.demo import brains
from radlake.features.grid import extract_grid
from radlake.formats.volumes import read_image_file
from radlake.normalize import Scan, fit_map
from radlake.normalize.fitting import sample_for
from radlake.normalize.matching import find_landmarks, learn
from radlake.resources import locate
from radlake.study.file import load_study
from tests.benchmarks.timing import Row, print_table

DISTINCT_SUBJECTS = 5
ROUNDS = 3
"""Wall time on a shared machine varies by a fifth, so the sides take turns and give their medians."""
GLIOMA = yaml.safe_load((locate("conf") / "presets" / "glioma.yaml").read_text("utf-8"))
WORKER_ENVIRONMENT = {
    key.removeprefix("spark.executorEnv."): str(value)
    for key, value in yaml.safe_load((locate("conf") / "spark.yaml").read_bytes())["everywhere"].items()
    if key.startswith("spark.executorEnv.")
}
SEMI_AXES = (23, 28, 22)
"""Along x, y, z: the 59 ml ellipsoid of `bench_features`."""
REGIONS = {"ellipsoid": "59 ml", "seg": "21 to 35 ml"}


def add_ellipsoid(folder):
    tumour = nib.load(folder / "seg.nii.gz")
    axes = zip(
        np.indices(tumour.shape, sparse=True), center_of_mass(tumour.get_fdata()), SEMI_AXES, strict=True
    )
    inside = sum(((index - round(middle)) / radius) ** 2 for index, middle, radius in axes) <= 1
    nib.save(
        nib.Nifti1Image(inside.astype(np.uint8), tumour.affine, tumour.header), folder / "ellipsoid.nii.gz"
    )


def write_study(folder, n_scans, *, region="ellipsoid", workers="*"):
    """Link a few full-size synthetic subjects under many names; each is stored and computed anew."""
    originals = folder / "incoming" / "north"
    if not originals.exists():
        brains.write_cohort(
            folder, subjects_per_centre=DISTINCT_SUBJECTS, centres=1, shape=brains.FULL_SIZE, same_grid=True
        )
        for subject in originals.iterdir():
            add_ellipsoid(subject)
    models, home = sorted(originals.iterdir()), Path(tempfile.mkdtemp(dir=folder))
    for number in range(n_scans // len(brains.SEQUENCES)):
        (home / "scans" / f"P{number}").mkdir(parents=True)
        for name in [*brains.SEQUENCES, "brain", "seg"]:
            original = models[number % len(models)] / f"{region if name == 'seg' else name}.nii.gz"
            (home / "scans" / f"P{number}" / f"{name}.nii.gz").hardlink_to(original)
    patterns = {"images": "{sequence}", "masks": "seg", "brain_masks": "brain"}
    source = {"centre": "a", "path": "scans"} | {
        key: f"{{subject}}/{name}.nii.gz" for key, name in patterns.items()
    }
    study = {"name": "bench", "lake": "lake", "sources": [source], "regions": {"tumour": [1]}}
    study["spark"] = {"spark.master": f"local[{workers}]"}
    (home / "study.yaml").write_text(
        yaml.safe_dump(study | {key: GLIOMA[key] for key in ("normalizations", "extraction")})
    )
    return home / "study.yaml"


def timed_run(study):
    """Return the wall seconds of `radlake run`, and the peak megabytes of the driver and of the JVM."""
    began, peaks = time.perf_counter(), [0, 0]
    plain = {key: value for key, value in os.environ.items() if key not in WORKER_ENVIRONMENT}
    run = psutil.Popen([sys.executable, "-m", "radlake", "run", study], stdout=subprocess.DEVNULL, env=plain)
    while run.poll() is None:
        try:
            now = [run.memory_info().rss, max([0, *(child.memory_info().rss for child in run.children())])]
        except psutil.NoSuchProcess:
            continue
        peaks = list(map(max, peaks, now))
        time.sleep(0.2)
    assert run.returncode == 0
    return time.perf_counter() - began, *(peak >> 20 for peak in peaks)


def load_visit(folder):
    read = {file.name.split(".")[0]: read_image_file(file).volume() for file in folder.iterdir()}
    t1 = Scan(read["T1w"], "T1w", "MR", read["brain"])
    others = {
        name: Scan(read[name], name, "MR", read["brain"], t1=t1) for name in brains.SEQUENCES if name != "T1w"
    }
    return others | {"T1w": t1}, read["seg"]


def kernels(study, standards, folder):
    """Read, normalize and extract one subject, storing nothing. The standards are given for free."""
    scans, mask = load_visit(folder)
    params, values = study.extraction.load_params(), {}
    for name, scan in scans.items():
        labels, cells = [], []
        for entry in study.normalizations:
            fitted = fit_map(scan, entry, standard=standards.get((name, entry.label)))
            for bins in study.extraction.discretizations(entry, params):
                labels.append((folder.name, name, entry.label, bins.label))
                cells.append((fitted, bins))
        values |= {
            label: found.values
            for label, found in zip(labels, extract_grid(scan.image, mask, params, cells), strict=True)
        }
    return values


def timed_pool(file):
    study, folders = load_study(file), sorted(file.with_name("scans").iterdir())
    visits = [load_visit(file.with_name("scans") / f"P{number}")[0] for number in range(DISTINCT_SUBJECTS)]
    standards = {
        (name, entry.label): learn(
            [find_landmarks(sample_for(v[name], entry, None), entry.method) for v in visits], entry
        )[0]
        for name in brains.SEQUENCES
        for entry in study.normalizations
        if entry.is_matching
    }
    began, values = time.perf_counter(), {}
    with ProcessPoolExecutor(2, mp_context=multiprocessing.get_context("spawn")) as pool:
        for part in pool.map(kernels, [study] * len(folders), [standards] * len(folders), folders):
            values |= part
    return time.perf_counter() - began, values


def check_agreement(study, values):
    query = """
        SELECT subject, c.sequence, normalization, discretization, vector
        FROM vectors JOIN current_vectors c USING (key) JOIN scans USING (scan_id) WHERE subject = 'P7'
    """
    rows = open_lake(study).sql(query)
    assert len(rows) == sum(label[0] == "P7" for label in values)
    for *label, vector in rows.itertuples(index=False):
        np.testing.assert_allclose(vector, values[tuple(label)], rtol=1e-6, atol=1e-9)


def one_round(folder, region, parts):
    study = write_study(folder, 200, region=region, workers=2)
    seconds = {"two": timed_run(study)[0]}
    if "overhead" in parts:
        seconds["pool"], values = timed_pool(study)
        check_agreement(study, values)
    if "workers" in parts:
        seconds["one"] = timed_run(write_study(folder, 200, region=region, workers=1))[0]
    print(f"{REGIONS[region]}:", {name: round(each, 1) for name, each in seconds.items()}, file=sys.stderr)
    return seconds


def full_grid(folder, parts):
    for region, size in REGIONS.items():
        rounds = pd.DataFrame([one_round(folder, region, parts) for _ in range(ROUNDS)])
        seconds, work = rounds.median(), f"200 scans, regions of {size}"
        if "overhead" in parts:
            yield Row(work, "the kernels in a process pool", seconds["pool"], seconds["two"], 1 / 1.3)
        if "workers" in parts:
            yield Row(work, "radlake with one worker", seconds["one"], seconds["two"], 1.7)


def growth(folder):
    print("\n### Growth\n\n| Scans | Seconds | Driver, MB | JVM, MB | Again, s |\n|--:|--:|--:|--:|--:|")
    for n_scans in (200, 2000):
        study = write_study(folder, n_scans)
        seconds, driver, jvm = timed_run(study)
        print(
            f"| {n_scans:,} | {seconds:.0f} | {driver:,} | {jvm:,} | {timed_run(study)[0]:.1f} |", flush=True
        )


if __name__ == "__main__":
    os.environ |= WORKER_ENVIRONMENT  # The pool gets the same settings as Spark's workers.
    chosen = set(sys.argv[1:]) or {"overhead"}
    with tempfile.TemporaryDirectory() as scratch:
        if chosen & {"overhead", "workers"}:
            print_table("`radlake run` on full-size scans, wall seconds", full_grid(Path(scratch), chosen))
        if "growth" in chosen:
            growth(Path(scratch))
