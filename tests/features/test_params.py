import pickle
import subprocess
import sys

import pytest

from radlake.features.params import Discretization, ParamsError, load_params
from radlake.keys import digest


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"setting": {"binwidth": 5}}, "unknown key 'binwidth' in setting; did you mean 'binWidth'"),
        ({"settings": {}}, "did you mean 'setting'"),
        ({"setting": {"binWidth": 0}}, "setting.binWidth: Input should be greater than 0"),
        ({"setting": {"binWidth": float("nan")}}, "setting.binWidth: Input should be a finite number"),
        ({"setting": {"binCount": 10**9}}, "setting.binCount: Input should be less than or equal to 65535"),
        ({"setting": {"distances": [1000]}}, "setting.distances"),
        ({"setting": {"interpolator": "cubic"}}, "unknown interpolator 'cubic'"),
        ({"setting": {"resampledPixelSpacing": [2, 2]}}, "has 2 values, but the image has 3 dimensions"),
        ({"setting": [1]}, "setting must hold `key: value` pairs"),
        ({"imageType": {"LBP3D": {"lbp3DLevels": 99}}}, "LBP3D.lbp3DLevels: Input should be less than"),
        ({"imageType": {"Wavlet": {}}}, "did you mean 'Wavelet'"),
        ({"imageType": {"Gabor": {}}}, "'gabor' is one of IBSI 2's filters.*standard: ibsi"),
        ({"imageType": {"Wavelet": {}, "wavelet": {}}}, "2 images are called 'wavelet-LLH'"),
        ({"imageType": {"LoG": {}}}, "imageType.LoG: there is no sigma"),
        ({"imageType": {"Wavelet": {"wavelet": "coif"}}}, "unknown wavelet 'coif'"),
        ({"imageType": {"Original": {"normalize": True}}}, "normalize would have no effect there"),
        ({"featureClass": {"glcm": ["Homogeneity1"]}}, "has no Homogeneity1, as it equals Id"),
        ({"featureClass": {"glcm": ["Contrst"]}}, "did you mean 'Contrast'"),
        ({"featureClass": {"glcm": "Contrast"}}, "must be a list of feature names"),
        ({"featureClass": {"shape2D": []}}, "shape2D needs a 2D image or `force2D: true`"),
        ("no/such/file.yaml", "cannot read the parameter file no/such/file.yaml"),
    ],
)
def test_what_cannot_be_followed_is_refused_by_name(source, message):
    with pytest.raises(ParamsError, match=message):
        load_params(source)


def test_files_may_be_yaml_or_json(tmp_path):
    (tmp_path / "a.yaml").write_text("setting:\n  binWidth: 5e-2\n  weightingNorm:\n", encoding="utf-8-sig")
    (tmp_path / "b.json").write_text('{"setting": {"binWidth": 0.05}}')
    (tmp_path / "c.yaml").write_text("setting: {binWidth")
    assert digest(load_params(tmp_path / "a.yaml")) == digest(load_params(tmp_path / "b.json"))
    assert load_params(tmp_path / "a.yaml").discretization.label == "width:0.05"
    with pytest.raises(ParamsError, match="is not valid YAML"):
        load_params(tmp_path / "c.yaml")


def test_the_digest_follows_whatever_changes_the_result():
    sigmas = [load_params({"imageType": {"LoG": {"sigma": [sigma]}}}) for sigma in (2, 2.0)]
    variants = [load_params(), load_params(mask_interpolation="linear"), *sigmas]
    assert len({digest(params) for params in variants}) == 4
    assert [digest(pickle.loads(pickle.dumps(params))) for params in variants] == list(map(digest, variants))


def test_a_discretization_is_a_count_or_a_width():
    assert (Discretization(count=32).label, Discretization(width=25).label) == ("count:32", "width:25")
    for wrong in ({}, {"count": 8, "width": 1}, {"count": 0}, {"width": -1}):
        with pytest.raises(ParamsError):
            Discretization(**wrong)


def test_reading_parameters_imports_nothing_heavy():
    code = "import sys, radlake.features.params as p; p.load_params(); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"numba", "numpy", "SimpleITK"} & set(modules.split())
