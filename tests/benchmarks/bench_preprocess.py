"""Preprocessing beside SimpleITK's N4, release 0.2.0 and antspyx, and the time of each step at 1 mm.

Name the parts to run, or get them all: `python -m tests.benchmarks.bench_preprocess n4 release antspyx
steps`.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from radlake.imaging import steps
from radlake.imaging.bias import fit_bias, remove_bias
from radlake.imaging.brain import extract_brain
from radlake.imaging.geometry import Grid
from radlake.imaging.options import Preprocessing
from radlake.imaging.registration import register
from radlake.imaging.resampling import reorient, resample_cubic
from radlake.imaging.series import Series
from radlake.imaging.visit import preprocess_visit
from radlake.imaging.volume import Volume
from tests import released
from tests.benchmarks.glioma_cohort import acquisitions
from tests.benchmarks.timing import Row, best_of, print_table
from tests.conftest import SHARED
from tests.imaging import heads
from tests.imaging.recorded_visit import EVERY_STEP, compile_kernels, record_in

PEER_PYTHON = Path(__file__).parents[2] / ".venv-peers/bin/python"
SEQUENCES = ("T1POST", "T1", "T2", "FLAIR")
SPACING_MM = (2.0, 2.0, 3.0)
"""Coarse, because the peer's time grows with the number of voxels: its N4 takes minutes a visit at 1 mm."""
TARGET = 9


def simulate_visit(data):
    """Give each sequence's image with a known field, the image without it, its brain and its known move."""
    random, visit = np.random.default_rng(0), {}
    grid = Volume(np.zeros((60, 108, 92), np.uint8), SPACING_MM, (-91.0, -89.0, -80.0))
    for name in SEQUENCES:
        move = np.eye(4) if name == SEQUENCES[0] else heads.random_move(random, 5, 8)
        clean = heads.itk_resample(heads.patient07(data, name), grid, np.linalg.inv(move))
        inside = clean.array > 0.1 * np.percentile(clean.array, 99)
        visit[name] = (heads.shaded(clean, inside, random), clean, inside, move)
    return visit


def run_radlake(visit):
    """Return the seconds by step, the corrected images and the transforms."""
    seconds, fields, transforms = Counter(), {}, {}

    def run(step, *arguments):
        start = time.process_time()
        outcome = steps.directly(step, *arguments)
        seconds["n4" if step is steps.bias_field else "register"] += time.process_time() - start
        if step is steps.bias_field:
            fields[arguments[0]] = outcome.volumes[0]
        if step is steps.registration:
            transforms[arguments[1]] = outcome.transform
        return outcome

    images = {name: image for name, (image, *_) in visit.items()}
    settings = Preprocessing(bias_correction=True, register=True, target=SEQUENCES[0])
    series = [Series(name, image) for name, image in images.items()]
    seconds["all"] = best_of(lambda: preprocess_visit(series, settings, run=run), repeats=1)
    corrected = {name: remove_bias(image, fields[image]) for name, image in images.items()}
    return seconds, corrected, {name: transforms[images[name]] for name in SEQUENCES[1:]}


def run_peer(visit):
    """Likewise for antspyx, or None if it is not installed."""
    if (
        not PEER_PYTHON.exists()
        or subprocess.run([PEER_PYTHON, "-c", "import ants"], capture_output=True).returncode
    ):
        return None
    one_thread = os.environ | {"ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS": "1", "ANTS_RANDOM_SEED": "1"}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for sequence, (image, *_) in visit.items():
            sitk.WriteImage(image.to_sitk(), folder / f"{sequence}.nii")
        script = [PEER_PYTHON, Path(__file__).with_name("peer_preprocess.py"), folder, *SEQUENCES]
        seconds = json.loads(
            subprocess.run(script, stdout=subprocess.PIPE, check=True, env=one_thread).stdout
        )
        corrected = {each: heads.read(folder / f"{each}-corrected.nii") for each in SEQUENCES}
        files = {each: folder / f"{each}-0GenericAffine.mat" for each in SEQUENCES[1:]}
        transforms = {each: heads.as_matrix(sitk.ReadTransform(file)) for each, file in files.items()}
    return seconds | {"all": sum(seconds.values())}, corrected, transforms


def accuracy(visit, corrected, transforms):
    """Return the mean share of the field removed, and the mean of each registration's largest error."""
    removed = [
        heads.share_removed(corrected[name].array, clean.array, inside)
        for name, (_, clean, inside, _) in visit.items()
    ]
    points = heads.points_in(visit[SEQUENCES[0]][1])
    errors = [heads.error_mm(transforms[name], visit[name][3], points) for name in transforms]
    return np.mean(removed), np.mean(errors)


def print_step_times(data):
    fixed, moving = heads.patient07(data, "T1POST"), heads.patient07(data, "T2")
    head, random = heads.patient01(data, "T1W"), np.random.default_rng(0)
    stacks = [heads.thick_stack(fixed, axis, np.eye(4), random) for axis in range(3)]
    move = heads.random_move(random, 5, 8)
    work = {
        "Reorientation": lambda: reorient(fixed),
        "Brain extraction (a raw head, 320 × 320 × 39)": lambda: extract_brain(head),
        "N4": lambda: remove_bias(fixed, fit_bias(fixed)[0]),
        "Registration, with its checks": lambda: register(fixed, moving),
        "Cubic resampling": lambda: resample_cubic(moving, Grid.of(fixed), move),
        "Reconstruction from three 5 mm stacks, with motion correction": lambda: preprocess_visit(
            [Series("T1w", stacks[0], stacks=stacks[1:])], Preprocessing(reconstruct=True)
        ),
    }
    print("\n| Step, on 182 × 218 × 182 voxels | radlake, s |\n|---|--:|")
    for name, step in work.items():
        print(f"| {name} | {best_of(step, repeats=1):.2g} |", flush=True)


def beside_simpleitk(data):
    head, brain = heads.patient01(data, "T1W"), heads.patient01_mask(data, "brainmask", "T1W")
    fields = {}
    theirs, ours = (
        best_of(lambda n4=n4: fields.update({n4: fit_bias(head, brain, n4=n4)[0].array}), repeats=2)
        for n4 in ("simpleitk", "radlake")
    )
    print_table("N4", [Row("Fitting one raw head, sampling included", "SimpleITK", theirs, ours, 10)])
    print(f"\nThe log fields differ by at most {(gap := np.abs(np.subtract(*fields.values())).max()):.1g}.")
    assert gap < 1e-3


def glioma_visit():
    scans, regions = {}, {}
    for sequence, _, image, tumour in acquisitions(0):
        scans.setdefault(sequence, []).append(image.with_array(np.rint(image.array).astype(np.int16)))
        regions[sequence] = {"tumour": tumour} if sequence == "CT" else {}
    return [Series(name, main, regions=regions[name], stacks=more) for name, (main, *more) in scans.items()]


def beside_the_release(data):
    if not released.is_available():
        print("\nThe comparison with 0.2.0 is skipped: this clone lacks its commit.")
        return
    visits = {
        "A raw T1, T2 and FLAIR": [
            Series(name, heads.patient01(data, name)) for name in ("T1W", "T2W", "FLAIR")
        ],
        "A synthetic glioma visit: four sequences, one in three stacks, and a CT": glioma_visit(),
    }
    with released.checkout() as tree:
        rows = (
            Row(
                work,
                "0.2.0",
                *(record_in(each, visit, EVERY_STEP)["seconds"] for each in (tree, released.TODAY)),
                3,
            )
            for work, visit in visits.items()
        )
        print_table("Every step of one visit", rows)


def beside_antspyx(data):
    visit = simulate_visit(data)
    ours, peer = run_radlake(visit), run_peer(visit)
    lines = [
        ("N4 and registration of four sequences, 2 × 2 × 3 mm", "all", TARGET),
        ("N4 alone", "n4", None),
        ("Registration and resampling alone", "register", None),
    ]
    rows = (
        Row(work, "antspyx", peer and peer[0][part], ours[0][part], target) for work, part, target in lines
    )
    print_table("Preprocessing", rows)
    scores = {
        name: accuracy(visit, *result[1:])
        for name, result in [("radlake", ours), ("antspyx", peer)]
        if result
    }
    print()
    for name, (removed, error_mm) in scores.items():
        print(f"{name} removed {removed:.0%} of the known field, and registered within {error_mm:.2f} mm.")
    if peer:
        assert scores["radlake"][0] >= scores["antspyx"][0] - 0.02, "N4 is less accurate than the peer's"
        assert scores["radlake"][1] <= scores["antspyx"][1] + 0.1, (
            "registration is less accurate than the peer's"
        )


def main():
    if not (data := SHARED / "data").is_dir():
        print("\nThe preprocessing benchmark is skipped: the public data is absent.")
        return
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
    compile_kernels(EVERY_STEP)
    parts = {"n4": beside_simpleitk, "release": beside_the_release, "antspyx": beside_antspyx}
    parts["steps"] = print_step_times
    for name in sys.argv[1:] or parts:
        parts[name](data)


if __name__ == "__main__":
    main()
