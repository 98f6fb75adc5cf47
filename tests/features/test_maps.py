"""Voxel maps equal PyRadiomics', voxel for voxel and in their place in the patient."""

import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

import radlake
from radlake.errors import Refusal
from radlake.features import maps
from radlake.features.maps import windows
from radlake.features.params import load_params
from radlake.imaging.volume import Volume
from radlake.keys import digest
from tests.features.oracle import as_sitk, ellipsoid, execute, lesion, texture
from tests.features.recorded import fingerprint, recorded

BACKGROUND = -7.0


def small_case(dtype=np.int16):
    """Return an oblique scan, and a ragged region of about thirty voxels that touches its border."""
    rng = np.random.default_rng(5)
    direction = tuple(Rotation.random(random_state=rng).as_matrix().ravel())
    image = Volume(texture(rng, (8, 9, 10), dtype), (0.9, 1.1, 1.4), (-3.3, 7.1, 20.5), direction)
    inside = ellipsoid(image.array.shape, (1, 4, 5), (2, 2.1, 2.4)) * (rng.random(image.array.shape) < 0.85)
    return as_sitk(image, image.with_array(inside.astype(np.uint8)))


def flattened(images):
    """List each map's values in the region, and once the place and pattern of that region."""
    first = next(iter(images.values()))
    inside = sitk.GetArrayFromImage(first) != BACKGROUND
    place = [*first.GetSize(), *first.GetOrigin(), *first.GetSpacing(), *first.GetDirection()]
    values = {name: sitk.GetArrayFromImage(each)[inside] for name, each in images.items()}
    return {"place": np.array(place), "inside": np.flatnonzero(inside), **values}


def disagreements(found, expected):
    """Name the maps that differ, leaving aside the voxels at which PyRadiomics fails."""
    assert list(found) == list(expected)
    different = []
    for name, theirs in expected.items():
        root = name.endswith(("_MCC", "_Imc2"))
        same = np.isclose(found[name], theirs, 1e-6, 1e-6 if root else 1e-9, equal_nan=True)
        if name.endswith("_JointAverage"):
            same |= np.isnan(theirs)
        if name.endswith("_MCC") and (theirs == BACKGROUND).all():
            continue
        if not same.all():
            different.append((name, int((~same).sum()), found[name][~same][0], theirs[~same][0]))
    return different


def assert_same_maps(image, mask, params):
    params = params | {"voxelSetting": {"initValue": BACKGROUND, **params.get("voxelSetting", {})}}
    question = [fingerprint(image), fingerprint(mask), params]
    expected = recorded(question, lambda: flattened(execute(image, mask, params, voxelBased=True)))
    assert disagreements(flattened(radlake.extract_maps(image, mask, params)), expected) == []


@pytest.mark.parametrize(
    ("voxel", "setting"),
    [
        ({}, {}),
        ({"maskedKernel": False}, {"binCount": 6}),
        ({"kernelRadius": 2, "voxelBatch": 1000}, {"distances": [1, 2], "gldm_a": 1, "voxelArrayShift": 50}),
        (
            {"kernelRadius": 2},
            {"force2D": True, "force2Ddimension": 1, "symmetricalGLCM": False, "binWidth": 40},
        ),
        ({}, {"weightingNorm": "euclidean", "resegmentRange": [200], "binWidth": 60}),
    ],
    ids=["default", "unmasked", "wide", "in plane", "weighted"],
)
def test_every_class(voxel, setting):
    assert_same_maps(*small_case(), {"setting": setting, "voxelSetting": voxel})


@pytest.mark.parametrize("masked", [True, False])
def test_filtered_maps_on_a_resampled_grid(masked):
    params = {
        "setting": {"resampledPixelSpacing": [1.2, 1.2, 1.2], "normalize": True, "normalizeScale": 100},
        "imageType": {"Wavelet": {"binCount": 5}, "LoG": {"sigma": [1.0]}, "Square": {}},
        "featureClass": {"firstorder": ["Mean"], "glcm": ["Contrast"], "shape": []},
        "voxelSetting": {"maskedKernel": masked},
    }
    assert_same_maps(*small_case(np.float64), params)


def test_a_two_dimensional_image_gives_two_dimensional_maps():
    image, mask = (each[:, :, 12] for each in as_sitk(*lesion()))
    classes = {"glcm": ["JointEntropy"], "glrlm": ["RunEntropy"]}  # PyRadiomics fails on first-order maps.
    assert_same_maps(image, mask, {"featureClass": classes})


def test_a_window_that_holds_the_whole_region_gives_its_features():
    """This also covers MCC and JointAverage, at which PyRadiomics' own maps can fail."""
    params = {"voxelSetting": {"kernelRadius": 5, "initValue": BACKGROUND}}
    found = flattened(radlake.extract_maps(*small_case(), params))
    for name, value in radlake.extract_features(*small_case(), params).items():
        if "_shape_" not in name:
            np.testing.assert_allclose(found[name], value, rtol=1e-7, err_msg=name)


def test_voxel_settings_change_no_key():
    assert digest(load_params({"voxelSetting": {"kernelRadius": 2}})) == digest(load_params())


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"voxelSetting": {"kernelRadius": 99}}, "voxelSetting.kernelRadius: Input should be less than"),
        ({"voxelSetting": {"kernelradius": 2}}, "did you mean 'kernelRadius'"),
        ({"featureClass": {"shape": []}}, "only shape, which has no voxel maps"),
        ({"imageType": {"LoG": {"sigma": [40.0]}}}, "too small for log-sigma-40-0-mm-3D"),
        ({"standard": "ibsi"}, "voxel maps follow PyRadiomics' convention"),
    ],
)
def test_what_has_no_map_is_refused(params, message):
    with pytest.raises(Refusal, match=message):
        radlake.extract_maps(*lesion(), params)


@pytest.mark.parametrize(
    ("module", "limit", "message"),
    [
        (maps, "MAX_HELD_BYTES", "93 maps of .* voxels exceed the limit .* write them to a folder"),
        (windows, "MAX_PAIRS", "use a smaller kernelRadius"),
        (windows, "MAX_CENTRES", "the limits are 100 voxels"),
    ],
)
def test_limits_are_checked_before_any_map_is_computed(module, limit, message, monkeypatch):
    monkeypatch.setattr(module, limit, 100)
    monkeypatch.delattr(maps, "_features")
    with pytest.raises(Refusal, match=message):
        radlake.extract_maps(*lesion())
