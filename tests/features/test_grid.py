"""Work shared across the grid equals normalizing and extracting each setting directly."""

import re
import tracemalloc
from dataclasses import dataclass
from functools import cache

import numpy as np
import pytest

from radlake.errors import Refusal
from radlake.features import measure, reference
from radlake.features.grid import extract_grid
from radlake.features.params import Discretization, load_params
from tests.features.oracle import differences, ellipsoid, extractor, lesion

pytestmark = pytest.mark.filterwarnings("ignore:the load_module:DeprecationWarning")  # From PyRadiomics.


@dataclass(frozen=True)
class Line:
    slope: float
    offset: float

    @property
    def affine(self):
        return self.slope, self.offset

    def __call__(self, array):
        return self.slope * array + self.offset


@dataclass(frozen=True)
class Curve:
    function: object
    affine = None

    def __call__(self, array):
        return self.function(array)


MAPS = {
    "none": None,
    "affine": Line(0.37, -95.2),
    "negative slope": Line(-1.9, 411.3),
    "monotone": Curve(lambda array: np.interp(array, [0, 250, 330, 700], [0, 90, 400, 480])),
    "cut-off": Curve(lambda array: np.where(array < 230, 0, array * 0.8)),
}
BINS = [Discretization(count=16), Discretization(count=48), Discretization(width=11)]
IMAGES = {"Original": {}, "Wavelet": {}, "LoG": {"sigma": [2.0]}, "SquareRoot": {}, "Gradient": {}}
RESAMPLED = {"resampledPixelSpacing": [1.5, 1.5, 1.5], "padDistance": 2}
SETTINGS = {
    "own grid": {"voxelArrayShift": 40},
    "resampled": RESAMPLED,
    "overhanging the image": RESAMPLED | {"padDistance": 9},
    "resegmented": RESAMPLED | {"resegmentRange": [-2, 1], "resegmentMode": "sigma", "resegmentShape": True},
    "normalized again": RESAMPLED | {"normalize": True, "normalizeScale": 100},
}
CELLS = [(intensity_map, bins) for intensity_map in MAPS.values() for bins in BINS]


@cache
def shared(setting):
    params = load_params({"setting": SETTINGS[setting], "imageType": IMAGES})
    return params, dict(zip(CELLS, extract_grid(*lesion(dtype=np.int16), params, CELLS), strict=True))


def assert_same(params, result, expected):
    found, wanted = (
        dict(zip(params.feature_names(), each.values, strict=True)) for each in (result, expected)
    )
    # LoG is held in single precision, so the two routes round it differently.
    near = {name: pair for name, pair in differences(found, wanted).items() if abs(pair[0] - pair[1]) > 1e-5}
    assert near == {}
    assert result.grey_levels == expected.grey_levels


@pytest.mark.parametrize("name", MAPS)
@pytest.mark.parametrize("setting", SETTINGS)
def test_shared_work_equals_direct_extraction(setting, name):
    params, results = shared(setting)
    image, mask = lesion(dtype=np.int16)
    voxels = image.array.astype(np.float64)
    mapped = image.with_array(MAPS[name](voxels) if MAPS[name] else voxels)
    for bins in BINS:
        assert_same(params, results[MAPS[name], bins], *extract_grid(mapped, mask, params, [(None, bins)]))


@pytest.mark.parametrize(("setting", "name"), list(zip(SETTINGS, [*MAPS][::-1], strict=True)))
def test_the_pyradiomics_engine_gives_the_same_grid(setting, name):
    extractor({})
    params, results = shared(setting)
    cells = [(MAPS[name], BINS[0]), (MAPS[name], BINS[2])]
    for cell, expected in zip(
        cells, reference.extract_grid(*lesion(dtype=np.int16), params, cells), strict=True
    ):
        assert_same(params, results[cell], expected)


def test_a_cell_does_not_depend_on_the_others():
    params, results = shared("resampled")
    for cell in CELLS[::4]:
        (alone,) = extract_grid(*lesion(dtype=np.int16), params, [cell])
        assert np.array_equal(alone.values, results[cell].values)


def test_matrices_are_counted_once_for_all_slopes(monkeypatch):
    calls, compute = [], measure.Texture
    monkeypatch.setattr(measure, "Texture", lambda *a, **k: calls.append(1) or compute(*a, **k))
    cells = [(Line(slope, slope**2), BINS[0]) for slope in (-3, -1, 0.5, 2, 7)] + [(None, BINS[0])]
    extract_grid(*lesion(), load_params({"setting": RESAMPLED}), cells)
    assert len(calls) == 1


@pytest.mark.parametrize("on_edges", [False, True])
@pytest.mark.parametrize(
    "source", [{"setting": {"symmetricalGLCM": False, "gldm_a": 1}}, {"standard": "ibsi"}]
)
def test_a_negative_slope_gives_the_negated_images_features(source, on_edges):
    image, mask = lesion()
    voxels = np.random.default_rng(0).uniform(0, 16, image.array.shape) ** 2 / 16
    image, params = image.with_array(np.rint(voxels) if on_edges else voxels), load_params(source)
    bins = Discretization(count=8)
    (found,) = extract_grid(image, mask, params, [(Line(-1, 0), bins)])
    (direct,) = extract_grid(image.with_array(-image.array), mask, params, [(None, bins)])
    np.testing.assert_allclose(found.values, direct.values, rtol=1e-7, atol=1e-9)


def test_other_maps_see_only_the_voxels_around_the_region():
    image, _ = lesion()
    image = image.with_array(np.tile(image.array, (8, 6, 6)))
    mask = image.with_array(ellipsoid(image.array.shape, (70, 90, 80), (4, 4, 4)))
    seen = []
    params = load_params({"setting": RESAMPLED, "imageType": IMAGES})
    extract_grid(image, mask, params, [(Curve(lambda array: seen.append(array.size) or array), BINS[0])])
    assert 0 < sum(seen) < image.array.size / 20


def test_too_many_grey_levels_refuse_that_cell_alone():
    image, _ = lesion()
    mask = image.with_array(ellipsoid(image.array.shape, (9, 14, 12), (10, 15, 14)))
    cells = [(None, Discretization(width=width)) for width in (1e-9, 0.02, 25)]
    too_fine, too_many, fine = extract_grid(image, mask, load_params(), cells)
    assert "a bin width of 1e-09 is too fine" in str(too_fine)
    assert "grey levels, above the limit of 4,096" in str(too_many)
    assert fine.grey_levels == len(np.unique(image.array[mask.array > 0] // 25))


@pytest.mark.parametrize("engine", [extract_grid, reference.extract_grid], ids=["radlake", "pyradiomics"])
def test_both_engines_refuse_a_tiny_region_and_explain_a_skipped_log(engine):
    if engine is reference.extract_grid:
        extractor({})
    image, mask = lesion()
    params = load_params(
        {"imageType": {"LoG": {"sigma": [2.0, 40.0]}}, "featureClass": {"firstorder": ["Mean"]}}
    )
    (result,) = engine(image, mask, params, [(None, BINS[0])])
    assert np.isnan(result.values).tolist() == [False, True]
    assert result.reason.startswith("log-sigma-40-0-mm-3D is undefined")
    dot = mask.with_array(ellipsoid(mask.array.shape, (5, 5, 5), (0.5, 0.5, 0.5)))
    (refusal,) = engine(image, dot, params, [(None, BINS[0])])
    assert isinstance(refusal, Refusal)
    assert " 1 " in str(refusal)


@pytest.mark.filterwarnings("ignore:Applying `local_binary_pattern`")
def test_the_pyradiomics_engine_computes_local_binary_patterns():
    source = {
        "imageType": {"LBP2D": {}},
        "setting": {"binWidth": 1},
        "featureClass": {"firstorder": ["Maximum"]},
    }
    extractor({})
    pytest.importorskip("skimage")
    params = load_params(source, engine="pyradiomics")
    (result,) = reference.extract_grid(*lesion(dtype=np.int16), params, [(None, params.discretization)])
    assert dict(zip(params.feature_names(), result.values, strict=True)) == {"lbp-2D_firstorder_Maximum": 9}


@pytest.mark.parametrize("engine", [extract_grid, reference.extract_grid], ids=["radlake", "pyradiomics"])
def test_a_region_beyond_the_memory_budget_is_refused_before_allocating(engine):
    params = load_params({"setting": {"resampledPixelSpacing": [0.04, 0.04, 0.04]}, "imageType": IMAGES})
    tracemalloc.start()
    (refusal,) = engine(*lesion(), params, [(None, BINS[0])], memory_bytes=2 * 10**9)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert re.search(
        r"\d\d\.\d million voxels.* GB.*2\.00 GB; use a coarser spacing, or raise worker_", str(refusal)
    )
    assert peak < 10**6
