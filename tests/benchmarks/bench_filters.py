"""IBSI 2's filters beside pictologics, and voxel maps beside PyRadiomics, on real scans.

Every side starts from images in memory, and the answers are compared. `--filters`, `--filters-alone` or
`--maps` prints one table. `--mirp` adds MIRP, which takes minutes.

CPU seconds on one x86-64 core, from `python -m tests.benchmarks.bench_filters`. Each filter is timed on
IBSI's CT phantom, whose region has 360 ml, with resampling to 1 mm and 18 statistics. Resampling is most of
pictologics 0.9's time. MIRP 2.7 takes 5.1 s for the mean filter and 6.7 s for Simoncelli 1.

| Filter | pictologics | radlake | Ratio | Ratio if the scan is already at 1 mm |
|---|--:|--:|--:|--:|
| mean | 0.519 | 0.0333 | 15.6× | 1.5× |
| LoG | 0.576 | 0.046 | 12.5× | 2.3× |
| Laws | 0.567 | 0.0573 | 9.9× | 1.6× |
| Gabor | 1.39 | 0.306 | 4.5× | 3.2× |
| db3 LLH | 0.674 | 0.0393 | 17.2× | 6.7× |
| db3 HHH, level 2 | 0.605 | 0.0576 | 10.5× | 4.0× |
| Simoncelli 1 | 0.785 | 0.231 | 3.4× | 1.3× |
| Simoncelli 2 | 0.805 | 0.162 | 5.0× | 2.1× |
| Riesz LoG | 0.952 | 0.235 | 4.0× | 2.2× |

| 41 first-order and GLCM maps of 4,137 voxels | PyRadiomics | radlake | Ratio |
|---|--:|--:|--:|
| Radius 1, bin width 25 | 9.65 | 0.0451 | 214× |
| Radius 2, 16 bins | 3.48 | 0.0678 | 51× |
"""

import importlib.util
import json
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import pytest
import SimpleITK as sitk

from radlake.features.families import FAMILIES
from radlake.features.maps import extract_maps
from radlake.features.single import extract_features
from tests.benchmarks.peer_filters import PICTOLOGICS
from tests.benchmarks.timing import Row, best_of, print_table
from tests.conftest import SHARED
from tests.features import ibsi2
from tests.features.oracle import execute
from tests.features.peers import ONE_THREAD, PEER_PYTHON
from tests.features.test_maps import BACKGROUND, disagreements, flattened

PHANTOM = [SHARED / "data/ibsi1-ct/nifti" / name for name in ("image/phantom.nii.gz", "mask/mask.nii.gz")]
RIESZ = {"filter": "riesz", "order": [0, 2, 0], "sigma_mm": 1.5, "boundary": "periodic"}
ENTRIES = dict(zip(PICTOLOGICS, [*ibsi2.ct_filters(volume=True)[1:], RIESZ], strict=True))


def peer_results(peer, files, jobs):
    """Return each job's seconds and variance, or Nones where the peer is not installed."""
    if not any(PEER_PYTHON.parents[1].glob(f"lib/*/site-packages/{peer}")):
        return [(None, None)] * len(jobs)
    command = [PEER_PYTHON, Path(__file__).with_name("peer_filters.py"), peer, *files, json.dumps(jobs)]
    environment = os.environ | ONE_THREAD | {"PICTOLOGICS_DISABLE_WARMUP": "1"}
    return json.loads(subprocess.check_output(command, env=environment).splitlines()[-1])


def at_1_mm(folder):
    """Write the phantom and its mask on a grid of 1 mm, so that no side has to resample them."""
    for file, interpolator in zip(PHANTOM, (sitk.sitkLinear, sitk.sitkNearestNeighbor), strict=True):
        image = sitk.ReadImage(file)
        size = [int(count * side) for count, side in zip(image.GetSize(), image.GetSpacing(), strict=True)]
        grid = (image.GetOrigin(), (1, 1, 1), image.GetDirection())
        written = Path(folder) / file.name.replace(".nii.gz", ".nrrd")
        sitk.WriteImage(sitk.Resample(image, size, sitk.Transform(), interpolator, *grid), written)
        yield written


def filter_rows(peers, files, *, resample):
    """Time configuration B of IBSI 2: resampling to 1 mm, resegmentation, one filter and 18 statistics."""
    results = {peer: peer_results(peer, files, [[name, resample] for name in ENTRIES]) for peer in peers}
    case = list(map(sitk.ReadImage, files))
    params = ibsi2.CONFIGURATIONS["B"] if resample else ibsi2.CONFIGURATIONS["A"] | {"by_slice": False}
    for job, (name, entry) in enumerate(ENTRIES.items()):
        extract = partial(extract_features, *case, params | {"filters": [entry]})
        (variance,) = (value for key, value in extract().items() if key.endswith("stat_var"))
        seconds = best_of(extract)
        for peer in peers:
            theirs, their_variance = results[peer][job]
            assert theirs is None or variance == pytest.approx(their_variance, rel=0.02), (name, peer)
            yield Row(name, peer, theirs, seconds, 2)


def map_rows():
    """Time the maps of a brain tumour of 4,137 voxels. PyRadiomics' MCC fails there, so it is left out."""
    case = [sitk.ReadImage(SHARED / f"data/pyradiomics/brain1_{part}.nrrd") for part in ("image", "label")]
    glcm = [name for name in FAMILIES.find("glcm").features if name != "MCC"]
    for radius, bins in ((1, {"binWidth": 25}), (2, {"binCount": 16})):
        params = {
            "setting": bins,
            "featureClass": {"firstorder": [], "glcm": glcm},
            "voxelSetting": {"kernelRadius": radius, "initValue": BACKGROUND, "voxelBatch": 500},
        }
        found, theirs, answers = flattened(extract_maps(*case, params)), None, []
        if importlib.util.find_spec("radiomics"):
            theirs = best_of(lambda: answers.append(execute(*case, params, voxelBased=True)), repeats=1)  # noqa: B023
            assert disagreements(found, flattened(answers[0])) == []
        work = f"41 first-order and GLCM maps, radius {radius}, {' '.join(map(str, *bins.items()))}"
        yield Row(work, "PyRadiomics", theirs, best_of(partial(extract_maps, *case, params)), 50)


if __name__ == "__main__":
    tables = {"--filters", "--filters-alone", "--maps"}
    chosen = tables.intersection(sys.argv) or tables
    others = ["pictologics", *["mirp"] * ("--mirp" in sys.argv)]
    if "--filters" in chosen:
        print_table("IBSI 2 filters with their statistics", filter_rows(others, PHANTOM, resample=True))
    if "--filters-alone" in chosen:
        with tempfile.TemporaryDirectory() as place:
            print_table(
                "The same without resampling", filter_rows(others, list(at_1_mm(place)), resample=False)
            )
    if "--maps" in chosen:
        print_table("Voxel maps", map_rows())
