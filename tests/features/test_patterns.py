"""Local binary patterns equal PyRadiomics'."""

import numpy as np
import pytest

from radlake.errors import Refusal
from radlake.features import patterns
from radlake.features.single import extract_features
from tests.features.oracle import as_sitk, assert_parity, differences, ellipsoid, lesion, pyradiomics

CLASSES = {"firstorder": [], "gldm": []}


def params(kind, own, **setting):
    return {"setting": {"binWidth": 0.37, **setting}, "imageType": {kind: own}, "featureClass": CLASSES}


def at_the_border(dtype):
    """Return a scan whose neighbours often tie, and a region that touches three of its faces."""
    image, mask = lesion()
    voxels = image.array if dtype == np.float64 else (image.array // 20).astype(dtype)
    return as_sitk(image.with_array(voxels), mask.with_array(ellipsoid(voxels.shape, (2, 27, 3), (6, 7, 6))))


@pytest.mark.parametrize("dtype", [np.int16, np.float32, np.float64])
@pytest.mark.parametrize(
    "own",
    [
        {},
        {"lbp2DMethod": "default", "lbp2DRadius": 1.5, "force2D": True, "force2Ddimension": 2, "binWidth": 5},
        {"lbp2DMethod": "ror", "lbp2DSamples": 9, "force2Ddimension": 1},
        {"lbp2DMethod": "var", "lbp2DRadius": 2.0, "lbp2DSamples": 16, "binWidth": 70},
    ],
    ids=["uniform", "default", "ror", "var"],
)
def test_patterns_on_a_circle(own, dtype):
    assert_parity(*at_the_border(dtype), params("LBP2D", own))


def test_patterns_of_a_resampled_and_of_a_two_dimensional_image():
    image, mask = as_sitk(*lesion(dtype=np.int16))
    assert_parity(image, mask, params("LBP2D", {}, resampledPixelSpacing=[1.3, 1.3, 0]))
    assert_parity(image[:, :, 9], mask[:, :, 9], params("LBP2D", {"lbp2DMethod": "var", "binWidth": 70}))


@pytest.mark.parametrize("dtype", [np.int16, np.float32, np.float64])
@pytest.mark.parametrize(
    "own",
    [
        {},
        {"lbp3DLevels": 4, "lbp3DIcosphereRadius": 2.5, "lbp3DIcosphereSubdivision": 2},
        {"lbp3DIcosphereRadius": 1.5, "lbp3DIcosphereSubdivision": 0},
    ],
    ids=["default", "fine", "icosahedron"],
)
def test_patterns_on_a_sphere(own, dtype):
    case = *at_the_border(dtype), params("LBP3D", own)
    found, expected = extract_features(*case), pyradiomics(*case)
    assert list(found) == list(expected)
    # PyRadiomics takes the kurtosis of a single-precision image in single precision.
    assert differences(found, expected, rtol=1e-4 if dtype == np.float32 else 1e-6) == {}


def test_a_flat_image_has_one_pattern_and_no_undefined_value():
    image, mask = lesion()
    source = {"imageType": {"LBP3D": {}, "LBP2D": {"lbp2DMethod": "var"}}, "featureClass": {"firstorder": []}}
    found = extract_features(image.with_array(np.full(mask.array.shape, 7.0)), mask, source)
    assert [found[f"lbp-{name}_firstorder_Mean"] for name in ("3D-k", "2D")] == pytest.approx([-3, 0])
    assert found["lbp-3D-m1_firstorder_Minimum"] == pytest.approx(42**1.5 / (4 * np.pi))


def test_too_many_samples_are_refused(monkeypatch):
    monkeypatch.setattr(patterns, "MAX_COMPARISONS", 1000)
    with pytest.raises(Refusal, match="42 points each exceeds the limit of 1,000 samples; lower lbp3D"):
        extract_features(*lesion(), params("LBP3D", {}))
