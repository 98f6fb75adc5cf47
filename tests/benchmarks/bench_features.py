"""The feature engine beside PyRadiomics, flash-radiomics and pictologics, on a real brain scan.

Every side starts from images in memory. PyRadiomics' values are checked; the other two follow other
conventions, so only their time is compared.
"""

import importlib.util
import json
import os
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from radlake.features.grid import extract_grid
from radlake.features.params import Discretization, load_params
from radlake.features.single import extract_features
from radlake.imaging.volume import Volume
from radlake.normalize import fit_map, learn_standard, read_scan
from radlake.normalize.options import Normalization
from radlake.normalize.registry import TISSUE_METHODS
from tests.benchmarks.timing import Row, best_of, print_table
from tests.conftest import SHARED
from tests.features.oracle import CLASSES, FILTERED, differences, ellipsoid, extractor
from tests.features.peers import ONE_THREAD, PEER_PYTHON

FOLDER = SHARED / "data/ms-brain/cross_sectional/MNI/patient07"
PEERS = {"flash-radiomics": "flash_radiomics", "pictologics": "pictologics"}
COUNTS = [16, 32, 48, 64, 128]
METHODS = ["none", "zscore", "kde", "gmm", "whitestripe", "nyul", *TISSUE_METHODS]
SEMI_AXES = np.array([22, 28, 23])


def parameters(**setting):
    setting = {"resampledPixelSpacing": [2, 2, 2], "binCount": 32} | setting
    given = {key: value for key, value in setting.items() if value is not None}
    return {"setting": given, "imageType": FILTERED, "featureClass": CLASSES}


def region(image, *, ml=None, centre=(95, 110, 60)):
    scale = 1 if ml is None else np.cbrt(ml * 1000 / (4 / 3 * np.pi * SEMI_AXES.prod()))
    return image.with_array(ellipsoid(image.array.shape, centre, SEMI_AXES * scale))


def pyradiomics(image, mask, sources, found, *, repeats=1):
    """Time PyRadiomics on each parameter set, requiring the values that radlake found."""
    if not importlib.util.find_spec("radiomics"):
        return None
    scan, labels, extractors, results = image.to_sitk(), mask.to_sitk(), list(map(extractor, sources)), []
    seconds = best_of(
        lambda: results.extend(each.execute(scan, labels) for each in extractors), repeats=repeats
    )
    for ours, theirs in zip(found, results[: len(found)], strict=True):
        different = differences(ours, {name: float(value) for name, value in theirs.items()})
        assert not different, different
    return seconds


def faster_peers(image, mask):
    """Return each peer's seconds for 32 bins and for all the counts, or None where it is not installed."""
    times = {}
    with tempfile.TemporaryDirectory() as folder:
        for name, volume in (("image", image), ("mask", mask)):
            sitk.WriteImage(volume.to_sitk(), Path(folder) / f"{name}.nrrd")
        source = parameters(additionalInfo=False)
        source["featureClass"] = dict(load_params(source).families)
        (Path(folder) / "params.json").write_text(json.dumps(source))
        for peer, module in PEERS.items():
            times[peer] = (None, None)
            if any(PEER_PYTHON.parents[1].glob(f"lib/*/site-packages/{module}")):
                command = [PEER_PYTHON, Path(__file__).with_name("peer_features.py"), module, folder]
                environment = os.environ | ONE_THREAD | {"PICTOLOGICS_DISABLE_WARMUP": "1"}
                output = subprocess.check_output([*command, *map(str, COUNTS)], env=environment, cwd=folder)
                times[peer] = json.loads(output.splitlines()[-1])
    return times


def one_scan(work, image, mask, source, *, target=5, repeats=1):
    extract = partial(extract_features, image.to_sitk(), mask.to_sitk(), source)
    theirs = pyradiomics(image, mask, [source], [extract()], repeats=repeats)
    return Row(work, "PyRadiomics", theirs, best_of(extract, repeats=3 * repeats), target)


def fitted_maps(image):
    """Fit the glioma paper's 15 image settings; Nyúl's standard is this patient's unenhanced T1."""
    (t1,) = FOLDER.glob("T1_*.nii.gz")
    scan = read_scan(image, sequence="T1wce", brain_mask=image.with_array(np.uint8(image.array > 0)), t1=t1)
    standard = learn_standard([t1], "nyul")
    return [None, *(fit_map(scan, Normalization(method=method), standard=standard) for method in METHODS[1:])]


def grid_rows(image, mask):
    peers = faster_peers(image, mask)
    first = one_scan("One scan, 32 bins", image, mask, parameters(), target=10, repeats=3)
    yield first
    yield from (Row(first.work, peer, times[0], first.seconds, 3) for peer, times in peers.items())

    params, maps = load_params(parameters()), fitted_maps(image)
    cells = [(each, Discretization(count=count)) for each in maps for count in COUNTS]
    results = extract_grid(image, mask, params, cells)
    found = [dict(zip(params.feature_names(), result.values, strict=True)) for result in results]
    voxels = image.array.astype(np.float64)
    sources = [parameters(binCount=count) for count in COUNTS]
    theirs = pyradiomics(image.with_array(voxels), mask, sources, found[: len(COUNTS)])
    for method in ("gmm", "nyul"):
        index = METHODS.index(method)
        pyradiomics(image.with_array(maps[index](voxels)), mask, sources[:1], [found[index * len(COUNTS)]])
    five = {"PyRadiomics": theirs} | {peer: times[1] for peer, times in peers.items()}
    for work, settings, targets in (
        ("Five bin counts", 1, (25, 2)),
        ("Five counts × 15 settings", 15, (400, 10)),
    ):
        ours = best_of(partial(extract_grid, image, mask, params, cells[: settings * len(COUNTS)]), repeats=5)
        for peer, seconds in five.items():
            label = peer if settings == 1 else f"{peer}, 15 × five counts"
            yield Row(work, label, seconds and seconds * settings, ours, targets[peer != "PyRadiomics"])


def rows(image):
    mask = region(image)
    yield from grid_rows(image, mask)
    yield one_scan("1 ml region", image, region(image, ml=1), parameters(), repeats=2)
    yield one_scan("500 ml region", image, region(image, ml=500, centre=(85, 110, 90)), parameters())
    yield one_scan("1 mm spacing", image, mask, parameters(resampledPixelSpacing=[1, 1, 1]))
    yield one_scan("Bin width 25", image, mask, parameters(binCount=None, binWidth=25))
    yield one_scan("2D", image, mask, parameters(resampledPixelSpacing=[2, 2, 0], force2D=True), repeats=2)


def main():
    if not FOLDER.is_dir():
        print(f"Feature benchmarks skipped: the public data is not at {FOLDER}")
        return
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
    (path,) = FOLDER.glob("T1POST_*.nii.gz")
    print_table(
        "Features: 1,130 of a 59 ml region at 2 mm, unless stated",
        rows(Volume.from_sitk(sitk.ReadImage(path))),
    )


if __name__ == "__main__":
    main()
