"""Memory on a large CT, and the cache of compiled code, each in a process of its own."""

import json
import os
import shutil
import subprocess
import sys
import tracemalloc
from pathlib import Path

import pytest

import radlake
from radlake.features.checks import checked_region
from radlake.features.grid import extract_grid
from radlake.features.memory import needed_bytes
from radlake.features.params import load_params
from tests.features.oracle import ellipsoid, lesion

pytestmark = pytest.mark.slow

LARGE_CT = """
import json, sys
import numpy as np
from pathlib import Path
from radlake.features.grid import extract_grid
from radlake.features.params import Discretization, load_params
from radlake.imaging.volume import Volume
from radlake.normalize import Affine, Piecewise

setting, radius = json.loads(sys.argv[1])
rng = np.random.default_rng(0)
voxels, mask = np.empty((400, 512, 512), np.int16), np.ones((400, 512, 512), np.uint8)
y, x = np.ogrid[:512, :512]
for z in range(400):
    voxels[z] = rng.integers(-60, 140, (512, 512)) + 80 * np.sin(x / 9 + y / 13 + z / 7)
    mask[z] = (z - 290) ** 2 + (y - 380) ** 2 + (x - 390) ** 2 < radius**2
image = Volume(voxels, (0.7, 0.7, 0.8))
images = {"Original": {}, "Wavelet": {}, "LoG": {"sigma": [2.0, 5.0]}, "Square": {}}
maps = [None, Affine(0.5, 3), Piecewise((-100, 0, 200), (0, 30, 100))]
cells = [(each, Discretization(count=32)) for each in maps]
params = load_params({"setting": setting, "imageType": images})
results = extract_grid(image, image.with_array(mask), params, cells)
assert all(np.isfinite(result.values).all() for result in results)
print(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
"""

ONE_SCAN = """
import numpy as np
from radlake.features import glcm
from radlake.features.single import extract_features
from radlake.imaging.volume import Volume

image = Volume(np.arange(512.0).reshape(8, 8, 8) ** 2 % 101)
found = extract_features(image, image.with_array(image.array > 20))
print(glcm.__file__, len(glcm.describe_pairs.stats.cache_hits), found["original_glcm_Contrast"], sep="\\n")
"""


EVERY_DIGIT = """
import numpy as np
from radlake.features.single import extract_features
from radlake.imaging.volume import Volume

for seed in range(10):
    image = Volume(np.random.default_rng(seed).normal(0, 100, (12, 12, 12)))
    print(extract_features(image, image.with_array(image.array > -150)))
"""


def run(code, *arguments, environment=None):
    command = [sys.executable, "-c", code, *arguments]
    return subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True).stdout


@pytest.mark.skipif(sys.platform != "linux", reason="reads peak memory from /proc")
@pytest.mark.parametrize(("setting", "radius"), [({}, 45), ({"resampledPixelSpacing": [1, 1, 1]}, 95)])
def test_a_large_ct_needs_under_a_gigabyte(setting, radius):
    kilobytes = int(run(LARGE_CT, json.dumps([setting, radius])))
    print(f"peak memory: {kilobytes / 1024:.0f} MiB")
    assert kilobytes * 1024 < 10**9


def test_fresh_and_cached_kernels_agree_in_every_digit(tmp_path):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    assert run(EVERY_DIGIT, environment=environment) == run(EVERY_DIGIT, environment=environment)


def test_a_read_only_install_caches_in_the_home_folder_or_else_compiles_afresh(tmp_path):
    package = tmp_path / "site/radlake"
    shutil.copytree(Path(radlake.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    # A file where the cache folder should be stops even root from writing there.
    (package / "features/__pycache__").touch()
    (tmp_path / "no-home").touch()
    inherited = {
        key: value for key, value in os.environ.items() if not key.endswith(("CACHE_DIR", "CACHE_HOME"))
    }
    places = [
        {"PYTHONPATH": str(package.parent), "HOME": str(tmp_path / home)}
        for home in ("home", "home", "no-home")
    ]
    files, hits, values = zip(
        *(run(ONE_SCAN, environment=inherited | each).splitlines() for each in places), strict=True
    )
    assert set(files) == {str(package / "features/glcm.py")}
    assert hits == ("0", "1", "0")
    assert len(set(values)) == 1


FINE = {"resampledPixelSpacing": [0.35] * 3, "binCount": 32}
IBSI = {"standard": "ibsi", "spacing_mm": 0.35, "outlier_sigmas": 2}


@pytest.mark.parametrize(
    "source",
    [
        {"setting": FINE},
        {"setting": FINE, "imageType": {"Original": {}, "Wavelet": {"level": 2}, "LoG": {"sigma": [2.0]}}},
        IBSI,
        IBSI | {"by_slice": True, "spacing_mm": [0.35] * 3, "features": ["stat", "cm", "rlm", "dzm"]},
        IBSI | {"filters": [{"filter": "laws", "kernel": "L5E5S5", "pooling": "max", "energy_distance": 7}]},
        IBSI | {"filters": [{"filter": "simoncelli"}], "features": ["stat"]},
    ],
)
@pytest.mark.parametrize("radius", [8, 100], ids=["ball", "whole image"])
def test_the_estimate_of_memory_is_above_the_peak_and_near_it(source, radius):
    image, mask = lesion()
    mask = mask.with_array(ellipsoid(mask.array.shape, (9, 14, 12), (radius, 1.6 * radius, 1.4 * radius)))
    params = load_params(source)
    cells = [(None, params.discretization)]
    extract_grid(image, mask, params, cells)  # Compiling takes memory too.
    tracemalloc.start()
    (result,) = extract_grid(image, mask, params, cells)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    _, estimate = needed_bytes(image, checked_region(image, mask), params)
    assert result.grey_levels == 32
    assert peak < estimate < 3.5 * peak


AHEAD = """
import numpy as np
from numba.core import event
from radlake.features.ahead import compile_ahead
from radlake.features.grid import extract_grid
from radlake.features.params import Discretization, load_params
from radlake.imaging.volume import Volume

images = {"Original": {}, "Wavelet": {}, "LoG": {"sigma": [3]}}
params = load_params({"setting": {"resampledPixelSpacing": [3, 3, 3]}, "imageType": images})
image = Volume(np.random.default_rng(0).integers(0, 999, (30, 40, 40), np.int16), (1.1, 1.1, 2))
compile_ahead(params)
with event.install_recorder("numba:compiler_lock") as compiled_or_loaded:
    extract_grid(image, image.with_array(image.array > 99), params, [(None, Discretization(count=64))])
print(len(compiled_or_loaded.buffer))
"""


def test_compiling_ahead_leaves_a_real_extraction_nothing_to_compile():
    assert run(AHEAD).strip() == "0"
