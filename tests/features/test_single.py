"""What `extract_features` accepts, and how it refuses the rest."""

from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk

from radlake.errors import Refusal
from radlake.features.single import extract_features
from tests.features.oracle import as_sitk, ellipsoid, lesion

IMAGE, MASK = lesion(dtype=np.int16)
PARAMS = {"setting": {"resampledPixelSpacing": [1.2, 1.2, 1.2]}, "imageType": {"Wavelet": {}}}


@pytest.fixture(scope="module")
def tidy():
    return extract_features(*as_sitk(IMAGE, MASK), PARAMS)


def with_setting(**setting):
    return PARAMS | {"setting": PARAMS["setting"] | setting}


def test_files_give_what_images_give(tidy, tmp_path):
    for name, volume in (("image", IMAGE), ("mask", MASK)):
        sitk.WriteImage(volume.to_sitk(), tmp_path / f"{name}.nrrd")
    assert extract_features(tmp_path / "image.nrrd", str(tmp_path / "mask.nrrd"), PARAMS) == pytest.approx(
        tidy
    )
    with pytest.raises(Refusal, match=r"mask.nrrd: the mask has no label 4 \(found 1\)"):
        extract_features(tmp_path / "image.nrrd", tmp_path / "mask.nrrd", with_setting(label=4))


def test_a_mask_is_placed_by_position(tidy):
    turned = sitk.DICOMOrient(MASK.to_sitk()[2:24, 3:, 1:], "IRA")
    assert extract_features(IMAGE.to_sitk(), turned, PARAMS) == tidy


@pytest.mark.parametrize("foreground", [np.uint8(255), np.float32(0.004), np.int16(-1), np.True_])
def test_a_lone_value_is_the_region(tidy, foreground):
    assert extract_features(IMAGE, MASK.with_array((MASK.array > 0) * foreground), PARAMS) == tidy


def test_label_and_channel_choose_the_region(tidy):
    labels = MASK.array * 3
    labels[:2] = 1
    assert extract_features(IMAGE, MASK.with_array(labels), with_setting(label=3)) == tidy
    layers = sitk.Compose(*as_sitk(MASK.with_array(1 - MASK.array), MASK))
    assert extract_features(IMAGE, layers, with_setting(label_channel=1)) == tidy


def spoiled(index):
    voxels = IMAGE.array.astype(np.float32)
    voxels[index] = np.nan
    return IMAGE.with_array(voxels)


def only(index):
    mask = np.zeros_like(MASK.array)
    mask[index] = 1
    return MASK.with_array(mask)


@pytest.mark.parametrize(
    ("image", "mask", "setting", "message"),
    [
        (IMAGE, only(np.s_[:0]), {}, "the mask has 0 voxels"),
        (IMAGE, only((3, 3, 3)), {}, "the region has 1 voxel"),
        (IMAGE, only(np.s_[3, 3, 3:9]), {}, "extend along 1 of the axes"),
        (IMAGE, only(np.s_[:2, :2, :2]), {"resampledPixelSpacing": [9, 9, 9]}, "8 voxels, and none after"),
        (IMAGE, MASK, {"minimumROISize": 10**4}, r"not more than minimumROISize \(10000\)"),
        (IMAGE, MASK, {"resegmentRange": [5000]}, "resegmentRange leaves 0 of"),
        (IMAGE, MASK, {"resampledPixelSpacing": [0.001] * 3}, "above the limit of 67,108,864"),
        (IMAGE, replace(MASK, origin_mm=(500, 0, 0)), {}, "lies outside the image"),
        (IMAGE, MASK.with_array(MASK.array * IMAGE.array / 1000), {}, "threshold it first"),
        (IMAGE, MASK.with_array(MASK.array * (2 + IMAGE.array % 2)), {}, r"no label 1 \(found 2, 3\)"),
        (IMAGE, MASK.to_sitk(), {"label_channel": 1}, "correct label_channel"),
        (spoiled((9, 14, 12)), MASK, {}, "1 of the region's 671 voxels are NaN or infinite"),
        (spoiled((0, 0, 0)), MASK, {"normalize": True}, "NaN or infinite voxels around it"),
        (sitk.Compose([IMAGE.to_sitk()] * 3), MASK, {}, "colour"),
        (sitk.JoinSeries([IMAGE.to_sitk()] * 2), MASK, {}, "4 dimensions"),
        (IMAGE.array, MASK, {}, "expected a path or a SimpleITK image"),
    ],
)
def test_bad_input_is_refused_with_its_cause(image, mask, setting, message):
    with pytest.raises(Refusal, match=message):
        extract_features(image, mask, with_setting(**setting))


def test_nan_outside_the_region_is_harmless_without_filters():
    background = spoiled(MASK.array == 0)
    assert extract_features(background, MASK) == extract_features(spoiled(np.s_[:0]), MASK)


def test_undefined_features_are_nan_with_a_reason(caplog):
    found = extract_features(IMAGE, only(([1, 1], [1, 2], [1, 3])))
    assert np.isnan([found["original_glcm_Contrast"], found["original_glrlm_RunEntropy"]]).all()
    assert found["original_glszm_ZonePercentage"] == 1
    assert "glcm is undefined: no two voxels of the region are neighbours" in caplog.text
    assert "no voxel lies between the 10th and 90th percentiles" in caplog.text


def test_3d_texture_on_thick_slices_is_flagged(caplog):
    image = replace(IMAGE, spacing_mm=(0.8, 0.8, 6.0))
    mask = image.with_array(ellipsoid(MASK.array.shape, (9, 14, 12), (2, 7, 6)))
    extract_features(image, mask, {"setting": {"force2D": True}})
    assert not caplog.text
    extract_features(image, mask)
    assert "3D texture on voxels of 0.8 × 0.8 × 6 mm" in caplog.text
