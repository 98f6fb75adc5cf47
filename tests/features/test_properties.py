"""Seeded comparisons with PyRadiomics on small random images and awkward masks."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from radlake.features.single import extract_features
from radlake.imaging.volume import Volume
from tests.features.oracle import (
    CLASSES,
    as_sitk,
    assert_parity,
    differences,
    ellipsoid,
    lesion,
    pyradiomics,
    texture,
)

KINDS = ["flat", "thin", "holed", "disconnected", "border", "speckled"]


def random_mask(rng, shape, kind):
    mask = ellipsoid(shape, np.divide(shape, 2), np.divide(shape, 3))
    if kind == "thin":
        axis = rng.integers(3)
        np.moveaxis(mask, axis, 0)[np.arange(shape[axis]) != shape[axis] // 2] = 0
    elif kind == "holed":
        mask[ellipsoid(shape, np.divide(shape, 2), np.divide(shape, 6)) > 0] = 0
    elif kind == "disconnected":
        mask[shape[0] // 2], mask[:, shape[1] // 2], mask[0, 0, 0] = 0, 0, 1
    elif kind == "border":
        mask = 1 - ellipsoid(shape, (0, 0, 0), np.divide(shape, 2))
    elif kind == "speckled":
        mask = (rng.random(shape) < rng.uniform(0.1, 0.7)).astype(np.uint8)
    return mask


def random_case(seed, kind):
    rng = np.random.default_rng([seed, KINDS.index(kind)])
    shape, dtype = tuple(rng.integers(8, 14, 3)), [np.float64, np.int16, np.float32][seed % 3]
    voxels = np.full(shape, 137, dtype) if kind == "flat" else texture(rng, shape, dtype)
    direction = tuple(Rotation.random(random_state=rng).as_matrix().ravel())
    image = Volume(voxels, tuple(rng.uniform(0.8, 2.0, 3)), tuple(rng.normal(0, 50, 3)), direction)
    return rng, as_sitk(image, image.with_array(random_mask(rng, shape, kind)))


def random_settings(rng):
    def either(*choices):
        return choices[rng.integers(len(choices))]

    return either({"binWidth": 25}, {"binWidth": 7.5}, {"binCount": 8}, {"binCount": 33}) | {
        "distances": either([1], [1], [2], [1, 2]),
        "symmetricalGLCM": either(True, True, False),
        "weightingNorm": either(None, None, None, "euclidean", "manhattan", "infinity", "no_weighting"),
        "gldm_a": either(0, 0, 2),
        "force2D": either(False, False, True),
        "force2Ddimension": either(0, 1, 2),
        "voxelArrayShift": either(0, 300),
    }


def check_texture(seed, kind, live=False):
    rng, case = random_case(seed, kind)
    assert_parity(*case, {"setting": random_settings(rng), "featureClass": CLASSES}, live=live)


def check_filters(seed, kind, live=False):
    rng, case = random_case(seed, kind)
    setting = {
        "resampledPixelSpacing": rng.uniform(0.8, 1.5, 3).tolist(),
        "padDistance": int(rng.integers(1, 6)),
    }
    images = {"Original": {}, "Wavelet": {}, "LoG": {"sigma": [1.2]}}
    classes = dict.fromkeys(["shape", "firstorder", "gldm"])
    assert_parity(*case, {"setting": setting, "imageType": images, "featureClass": classes}, live=live)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(8))
def test_every_class_equals_pyradiomics(seed, kind):
    check_texture(seed, kind)


@pytest.mark.parametrize("kind", KINDS[1:])
@pytest.mark.parametrize("seed", range(3))
def test_resampling_and_filters_equal_pyradiomics(seed, kind):
    check_filters(seed, kind)


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_many_more_seeds(kind):
    for seed in range(8, 80):
        check_texture(seed, kind, live=True)
    for seed in range(3, 3 if kind == "flat" else 20):
        check_filters(seed, kind, live=True)


@pytest.mark.parametrize("axis", range(3))
@pytest.mark.parametrize("seed", range(3))
def test_shape2d_of_a_speckled_slice(seed, axis):
    image, mask = lesion(seed)
    plane = np.moveaxis(np.zeros_like(mask.array), axis, 0)
    plane[5] = np.random.default_rng(seed).random(plane.shape[1:]) < 0.5
    case = as_sitk(image, mask.with_array(np.moveaxis(plane, 0, axis)))
    params = {"setting": {"force2D": True, "force2Ddimension": axis}, "featureClass": {"shape2D": []}}
    cut = tuple(5 if each == 2 - axis else slice(None) for each in range(3))
    expected = pyradiomics(case[0][cut], case[1][cut], {"featureClass": {"shape2D": []}})
    assert len(expected) == 9
    assert differences(extract_features(*case, params), expected) == {}


@pytest.mark.parametrize(
    "voxels",
    [
        [(1, 1, 1), (1, 1, 2), (1, 2, 1)],
        [(1, 1, 1), (1, 3, 3), (1, 1, 2), (4, 1, 1)],
        [(2, 2, x) for x in range(9)],
        [(1, 1, 1), (1, 2, 3)],
    ],
    ids=["corner", "gaps in lines", "line", "no neighbours"],
)
def test_tiny_regions(voxels):
    image, mask = lesion()
    mask.array[:] = 0
    mask.array[tuple(np.transpose(voxels))] = 1
    assert_parity(*as_sitk(image, mask), {"setting": {"minimumROIDimensions": 1, "binWidth": 5}})


@pytest.mark.parametrize("bins", [{"binCount": 1}, {"binCount": 2}, {"binCount": 128}, {"binWidth": 1.5}])
@pytest.mark.parametrize("symmetric", [True, False])
def test_mcc_from_one_grey_level_to_hundreds(bins, symmetric):
    params = {"setting": bins | {"symmetricalGLCM": symmetric}, "featureClass": {"glcm": ["MCC"]}}
    image, mask = lesion()
    assert_parity(*as_sitk(image, mask), params)


def test_voxels_on_bin_edges_fall_as_in_pyradiomics():
    image, mask = lesion()
    stepped = image.with_array(1 + np.round(image.array / 20) * 0.05)
    assert_parity(*as_sitk(stepped, mask), {"setting": {"binWidth": 0.05}})


def test_wavelets_of_flat_patches_round_to_the_same_side_of_zero():
    image, mask = lesion()
    patches = image.array[::9, ::15, ::9].round().repeat(9, 0).repeat(15, 1).repeat(9, 2)[:19]
    params = {"imageType": {"Wavelet": {}}, "featureClass": {"gldm": []}}
    corner = mask.with_array(ellipsoid(patches.shape, (14, 22, 18), (7, 10, 11)))
    assert_parity(*as_sitk(image.with_array(patches), corner), params)


def test_a_flat_image_stays_flat_through_resampling_and_log():
    image, mask = lesion()
    flat = as_sitk(image.with_array(np.full(mask.array.shape, 0.1)), mask)
    setting = {"resampledPixelSpacing": [0.45, 0.55, 0.85], "binCount": 32}
    found = extract_features(
        *flat, {"setting": setting, "imageType": {"Original": {}, "LoG": {"sigma": [2.0]}}}
    )
    for name in ("original", "log-sigma-2-0-mm-3D"):
        assert (found[f"{name}_firstorder_Range"], found[f"{name}_firstorder_Uniformity"]) == (0, 1)


def test_the_comparison_notices_a_small_change():
    image, mask = lesion()
    expected = pyradiomics(*as_sitk(image, mask), {"featureClass": {"firstorder": ["Mean"]}})
    assert differences(extract_features(image.with_array(image.array * 1.00001), mask), expected)
