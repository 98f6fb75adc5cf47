"""Each setting of a parameter file has the effect that it has in PyRadiomics."""

import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage
from scipy.spatial.transform import Rotation

from radlake.features import resampling
from radlake.features.params import load_params
from radlake.features.settings import INTERPOLATORS
from radlake.features.single import extract_features
from radlake.imaging import field
from radlake.imaging.volume import Volume
from tests.features.oracle import as_sitk, assert_parity, ellipsoid, lesion, texture

QUICK = {"shape": [], "firstorder": [], "gldm": []}
EVERY_FILTER = {
    "Original": {},
    "Wavelet": {},
    "LoG": {"sigma": [1, 2.5]},
    **{kind: {} for kind in ("Square", "SquareRoot", "Logarithm", "Exponential", "Gradient")},
}
RESAMPLED = {"resampledPixelSpacing": [1.3, 1.3, 1.3]}


def quick(setting, images=None):
    return {"setting": setting, "imageType": images or {"Original": {}}, "featureClass": QUICK}


@pytest.mark.parametrize("dtype", [np.int16, np.float32, np.float64])
@pytest.mark.parametrize(
    "setting",
    [
        {},
        {"preCrop": True, "padDistance": 2},
        RESAMPLED,
        {"resampledPixelSpacing": [0.9, 1.1, 1.7], "padDistance": 3},
        {"resampledPixelSpacing": [2, 2, 0], "force2D": True, "binCount": 16},
        {"normalize": True, "normalizeScale": 100, "removeOutliers": 1.5, "binWidth": 7, **RESAMPLED},
    ],
    ids=["plain", "pre-crop", "resampled", "same spacing", "in plane", "normalized"],
)
def test_every_filter(setting, dtype):
    image, mask = lesion(dtype=dtype)
    assert_parity(*as_sitk(image.with_array(image.array - 250), mask), quick(setting, EVERY_FILTER))


@pytest.mark.parametrize(
    "images",
    [
        {"Wavelet": {"wavelet": "haar", "level": 2}},
        {"Wavelet": {"wavelet": "db4", "start_level": 1, "force2D": True, "force2Ddimension": 2}},
        {"Wavelet": {"wavelet": "coif5"}},
        {"Gradient": {"gradientUseSpacing": False}},
        {"Square": {"binCount": 9, "gldm_a": 1}, "Original": {"binWidth": 10, "voxelArrayShift": 50}},
    ],
    ids=["two levels", "start level in 2D", "longer than the image", "gradient", "own bins"],
)
def test_settings_of_one_image_type(images):
    assert_parity(*as_sitk(*lesion()), quick({}, images))


@pytest.mark.parametrize("dtype", [np.int16, np.float32])
@pytest.mark.parametrize("shape_too", [False, True])
@pytest.mark.parametrize(
    ("mode", "bounds"),
    [("absolute", [380, 250]), ("absolute", [300]), ("relative", [0.5]), ("sigma", [-1, 1.5])],
)
def test_resegmentation(mode, bounds, shape_too, dtype):
    setting = {"resegmentMode": mode, "resegmentRange": bounds, "resegmentShape": shape_too}
    assert_parity(*as_sitk(*lesion(dtype=dtype)), quick(setting | RESAMPLED))


@pytest.mark.parametrize("interpolator", [*INTERPOLATORS[:4], INTERPOLATORS[8], 2])
def test_interpolators(interpolator):
    setting = {"resampledPixelSpacing": [2, 2, 2], "padDistance": 0, "interpolator": interpolator}
    assert_parity(*as_sitk(*lesion()), quick(setting))


@pytest.mark.parametrize("dtype", [np.int16, np.float64])
@pytest.mark.parametrize("step", [2, 3], ids=["halfway between voxels", "on voxels"])
def test_oblique_whole_number_ratios(step, dtype):
    rng = np.random.default_rng(step)
    direction = tuple(Rotation.random(random_state=rng).as_matrix().ravel())
    image = Volume(
        texture(rng, (25, 27, 31)).round().astype(dtype), (1, 1, 1), (-90.3, 126.7, -72.1), direction
    )
    mask = image.with_array(ellipsoid(image.array.shape, (14, 14, 17), (9, 10, 11)))
    assert_parity(*as_sitk(image, mask), quick({"resampledPixelSpacing": [step] * 3}, EVERY_FILTER))


def test_overshoot_is_clipped_to_the_pixel_type():
    image, mask = lesion()
    stark = image.with_array(np.where(image.array > 300, 255, 0).astype(np.uint8))
    found = assert_parity(*as_sitk(stark, mask), quick(RESAMPLED | {"binCount": 8}))
    assert found["original_firstorder_Range"] == 255


@pytest.mark.parametrize("setting", [{}, {"resampledPixelSpacing": [0.7, 0.7]}])
def test_two_dimensional_images(setting, tmp_path):
    image, mask = (each[:, :, 9] for each in as_sitk(*lesion()))
    params = {"setting": setting, "imageType": EVERY_FILTER}
    found = assert_parity(image, mask, params)
    assert "original_shape2D_Perimeter" in found
    for name, each in (("image", image), ("mask", mask)):
        sitk.WriteImage(each, tmp_path / f"{name}.nrrd")
    assert extract_features(tmp_path / "image.nrrd", tmp_path / "mask.nrrd", params) == pytest.approx(found)


@pytest.mark.parametrize(
    "setting", [{"normalize": True, "binCount": 8}, RESAMPLED, {"interpolator": 2, **RESAMPLED}]
)
def test_large_images_are_read_in_slabs_with_the_same_result(setting, monkeypatch):
    monkeypatch.setattr(field, "SLAB_VOXELS", 1000)
    monkeypatch.setattr(field, "HELD_VOXELS", 1000)
    monkeypatch.setattr(resampling, "HELD_VOXELS", 1000)
    assert_parity(*as_sitk(*lesion()), quick(setting, EVERY_FILTER))


def test_linear_mask_interpolation_keeps_voxels_at_least_half_inside():
    image, mask = lesion()
    ratios = np.divide(image.spacing_mm[::-1], 0.67)
    centres = [
        (np.arange(int(size * r)) + 0.5) / r - 0.5 for size, r in zip(mask.array.shape, ratios, strict=True)
    ]
    shares = ndimage.map_coordinates(mask.array.astype(float), np.meshgrid(*centres, indexing="ij"), order=1)
    source = quick({"resampledPixelSpacing": [0.67] * 3})
    linear = extract_features(image, mask, load_params(source, mask_interpolation="linear"))
    assert linear["original_shape_VoxelVolume"] == pytest.approx((shares >= 0.5).sum() * 0.67**3)
    assert (
        linear["original_shape_Sphericity"]
        > extract_features(image, mask, source)["original_shape_Sphericity"]
    )
