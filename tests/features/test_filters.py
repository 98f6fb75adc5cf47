"""IBSI 2's filters against its reference maps and values, and against SciPy around a region."""

import itertools

import numpy as np
import pytest
from scipy import ndimage

from radlake.errors import Refusal
from radlake.features.grid import extract_grid
from radlake.features.params import Discretization, ParamsError, load_params
from radlake.features.region import Region
from radlake.features.single import extract_features
from radlake.imaging.field import Field, grow
from radlake.normalize.maps import Affine
from tests.features import ibsi2
from tests.features.oracle import lesion, texture

SPACING = (1.0, 1.0, 1.0)
MODES = {"mirror": "reflect", "nearest": "nearest", "periodic": "wrap", "zero": "constant"}
FILTERS = [
    *ibsi2.ct_filters(volume=True)[1:],
    {"filter": "laws", "kernel": "L5L3L5", "pooling": "mean"},
    {"filter": "separable_wavelet", "wavelet": "db2", "band": "LLL", "level": 2},
    {"filter": "separable_wavelet", "wavelet": "db2", "band": "LHL", "pooling": "max"},
    {"filter": "riesz", "order": [1, 0, 2], "sigma_mm": 1.5},
    {"filter": "riesz", "order": [0, 1, 0], "level": 1},
]
each_filter = pytest.mark.parametrize("entry", FILTERS, ids=lambda entry: ibsi2.build(entry).image_names()[0])


def outside_tolerance(rows):
    return [row for row in rows if not abs(row[2] - row[3]) <= row[4]]


def test_all_33_response_maps(data):
    rows = list(ibsi2.response_map_rows(data))
    assert len(rows) == len(list((data / "ibsi2/response_maps").iterdir())) == 33
    assert outside_tolerance(rows) == []


def test_all_323_values_of_the_ct_phantom(data):
    rows = list(ibsi2.feature_rows(data))
    assert len(rows) == 323
    assert outside_tolerance(rows) == []


@pytest.mark.parametrize("boundary", MODES)
def test_boundaries_are_scipys_even_for_a_kernel_longer_than_the_image(boundary):
    voxels = texture(np.random.default_rng(0), (4, 9, 20))
    found = ibsi2.response_map({"filter": "mean", "support": 11, "boundary": boundary}, voxels, SPACING)
    np.testing.assert_allclose(found, ndimage.uniform_filter(voxels, 11, mode=MODES[boundary]))


def test_log_is_the_same_in_millimetres_on_unequal_voxel_sides():
    spacing = (2.0, 1.0, 0.5)
    z, y, x = np.ix_(*(np.arange(-16, 16.1, side) for side in spacing))
    entry = {"filter": "laplacian_of_gaussian", "sigma_mm": 2.5, "cutoff": 6}
    found = ibsi2.response_map(entry, z**2 + 2 * y**2 + 3 * x**2, spacing)
    assert found[8, 16, 32] == pytest.approx(12, rel=1e-4)


@each_filter
@pytest.mark.parametrize("boundary", MODES)
def test_a_region_needs_only_the_stated_reach_to_get_the_whole_maps_values(entry, boundary):
    voxels, entry = texture(np.random.default_rng(1), (11, 16, 40), np.int16), entry | {"boundary": boundary}
    whole, built = ibsi2.response_map(entry, voxels.astype(float), SPACING), ibsi2.build(entry)
    region = Region(np.s_[0:4, 9:15, 14:19], np.random.default_rng(2).random((4, 6, 5)) < 0.7, SPACING)
    window = grow(region.box, built.reach(SPACING) or voxels.shape, voxels.shape)
    (derived,) = built.derive(Field(voxels[window]), region.within(window))
    np.testing.assert_allclose(derived.values, whole[region.box][region.inside], atol=1e-5 * np.ptp(whole))


@pytest.mark.parametrize("entry", [each for each in FILTERS if {"pooling", "step_degrees"} & set(each)])
def test_pooled_responses_turn_with_the_image(entry):
    voxels = texture(np.random.default_rng(3), (9, 10, 11))
    upright = ibsi2.response_map(entry, voxels, SPACING)
    for plane in itertools.combinations(range(3), 2):
        turned = ibsi2.response_map(entry, np.rot90(voxels, axes=plane), SPACING)
        np.testing.assert_allclose(turned, np.rot90(upright, axes=plane), atol=1e-5 * np.abs(upright).max())


@each_filter
def test_a_flat_image_stays_flat(entry):
    assert np.ptp(ibsi2.response_map(entry, np.full((6, 8, 9), 0.1), SPACING)) == 0


def test_normalizations_get_the_values_of_direct_extraction_and_share_linear_filters(monkeypatch):
    entries = [*FILTERS, {"filter": "mean", "support": 21, "boundary": "zero"}]
    params = load_params({"standard": "ibsi", "filters": entries, "features": {"stat": ["mean", "p10"]}})
    (image, mask), bins, lines = lesion(), Discretization(count=8), [(2.0, -300.0), (-0.5, 40.0), (3.0, 0.0)]
    direct = [
        extract_grid(image.with_array(a * image.array + b), mask, params, [(None, bins)])[0] for a, b in lines
    ]
    calls = []
    for kind in {type(ibsi2.build(entry)) for entry in entries}:
        counted = lambda self, *given, derive=kind.derive: calls.append(self) or derive(self, *given)  # noqa: E731
        monkeypatch.setattr(kind, "derive", counted)
    shared = extract_grid(image, mask, params, [(Affine(*line), bins) for line in lines])
    for one, other in zip(shared, direct, strict=True):
        np.testing.assert_allclose(one.values, other.values, rtol=1e-5, atol=1e-4)
    assert [calls.count(ibsi2.build(entry)) for entry in entries] == [
        1,
        1,
        3,
        3,
        1,
        1,
        1,
        1,
        1,
        1,
        3,
        1,
        1,
        3,
    ]


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"filter": "mean", "support": 4}, "4 voxels have no centre"),
        ({"filter": "mean"}, "support: Field required"),
        ({"filter": "mean", "support": 3, "boundary": "reflect"}, "boundary: Input should be 'mirror'"),
        ({"filter": "mean", "support": 3, "label": "a_b"}, "label: String should match"),
        ({"filter": "laws", "kernel": "L5E5"}, "must join 3 of L3, E3"),
        (
            {"filter": "separable_wavelet", "wavelet": "db3", "band": "LLH", "by_slice": True},
            "must have 2 letters",
        ),
        ({"filter": "gabor", "sigma_mm": 2, "wavelength_mm": 2, "step_degrees": 50}, "one that divides 180"),
        ({"filter": "riesz", "order": [1, 0, 0]}, "give either sigma_mm"),
        (
            {"filter": "LoG", "sigma": [2]},
            "one of PyRadiomics' image types; IBSI's filters are mean, laplacian",
        ),
        ({"filter": "laplacian_of_gaussian", "sigma": 2}, "did you mean 'sigma_mm'"),
        ({"filter": "gabour"}, "did you mean 'gabor'"),
    ],
)
def test_a_wrong_option_is_refused_by_name(entry, message):
    with pytest.raises(ParamsError, match=message):
        load_params({"standard": "ibsi", "filters": [entry]})


@pytest.mark.parametrize(
    ("sigma_mm", "message"),
    [(1e6, "above the limit of 512; use a smaller"), (110, "would read .* voxels, above")],
)
def test_too_large_a_kernel_is_refused_before_allocating(sigma_mm, message):
    entry = {"filter": "laplacian_of_gaussian", "sigma_mm": sigma_mm}
    with pytest.raises(Refusal, match=message):
        extract_features(*lesion(), {"standard": "ibsi", "filters": [entry], "features": {"stat": []}})
