"""A user's own filter, from one file."""

import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from pyspark import cloudpickle
from scipy import ndimage

from radlake import registry
from radlake.errors import Refusal
from radlake.features import filters
from radlake.features.filters import Filter
from radlake.features.grid import extract_grid
from radlake.features.options import Extraction
from radlake.features.params import Discretization, ParamsError, load_params
from radlake.features.single import extract_features
from radlake.keys import digest
from radlake.normalize.maps import Affine
from tests.features.installed import install
from tests.features.oracle import lesion

OUTSIDE = Path(__file__).parents[1] / "outside/filter.py"


@pytest.fixture(autouse=True)
def _forget_loaded_filters():
    yield
    filters.FILTERS.registered.clear()
    registry.LOADED.clear()


def source(name, **own):
    return {"imageType": {str(name): own}, "featureClass": {"firstorder": ["Mean", "Entropy"]}}


def test_it_is_found_beside_the_parameter_file_and_gets_its_options(tmp_path):
    shutil.copy(OUTSIDE, tmp_path)
    (tmp_path / "params.yaml").write_text("imageType:\n  filter.py:LocalRange: {radius: 2, binCount: 1}\n")
    image, mask = lesion()
    found = extract_features(image, mask, tmp_path / "params.yaml")
    expected = ndimage.maximum_filter(image.array, 5) - ndimage.minimum_filter(image.array, 5)
    assert found["range_firstorder_Mean"] == pytest.approx(expected[mask.array > 0].mean())
    assert found["range_firstorder_Entropy"] == 0
    assert load_params(tmp_path / "params.yaml").image_types[0].filter.sentence.endswith("within 2 voxels")


def test_keys_follow_its_code_and_options_but_not_its_folder(tmp_path):
    copy = Path(shutil.copy(OUTSIDE, tmp_path))
    first = digest(load_params(source(f"{OUTSIDE}:LocalRange")))
    assert digest(load_params(source(f"{copy}:LocalRange", radius=1))) == first
    assert digest(load_params(source(f"{copy}:LocalRange", radius=2))) != first
    copy.write_text(copy.read_text().replace("2 * self.radius", "4 * self.radius"))
    assert digest(load_params(source(f"{copy}:LocalRange"))) != first


def test_a_model_names_it_by_its_code_and_refuses_other_code(tmp_path):
    copy = Path(shutil.copy(OUTSIDE, tmp_path))
    study = Extraction.model_validate(
        {"params": source("filter.py:LocalRange")}, context={"folder": tmp_path}
    )
    assert "filter.py:LocalRange" in study.model_dump(context={"folder": tmp_path})["params"]["imageType"]
    stored, key = study.portable_params(), digest(study.load_params())
    assert "filter.py" not in str(stored)
    registry.LOADED.clear()
    with pytest.raises(ParamsError, match="the code of the filter 'LocalRange' is not loaded"):
        load_params(stored)
    study.load_own_filters()
    assert digest(load_params(stored)) == key
    copy.write_text(copy.read_text() + "\n# Edited.\n")
    with pytest.raises(ParamsError, match="has changed since the model was made"):
        load_params(stored)


def test_an_installed_package_adds_one_through_an_entry_point(tmp_path, monkeypatch):
    install(OUTSIDE, tmp_path, monkeypatch, group="radlake.filters", entry="span = my_filters:LocalRange")
    assert load_params(source("span")).feature_names()[0] == "range_firstorder_Mean"


def test_it_reaches_a_process_that_cannot_import_it():
    params = load_params(source(f"{OUTSIDE}:LocalRange", radius=3))
    module = sys.modules[type(params.image_types[0].filter).__module__]
    cloudpickle.register_pickle_by_value(module)
    sent = cloudpickle.dumps(params)
    code = "import pickle, sys; print(pickle.load(sys.stdin.buffer).image_types[0].filter.sentence)"
    answer = subprocess.run([sys.executable, "-c", code], input=sent, capture_output=True, check=True)
    assert b"within 3 voxels" in answer.stdout
    assert digest(pickle.loads(sent)) == digest(params)


class Smooth(Filter):
    mode: str = "nearest"

    @property
    def linear(self):
        return True

    def apply(self, voxels, spacing_mm):
        return 3 * ndimage.uniform_filter(voxels, 15, mode=self.mode)


def test_a_linear_one_shares_its_work_between_normalizations():
    filters.register("smooth", Smooth)
    (image, mask), bins, params = lesion(), Discretization(width=5), load_params(source("smooth"))
    (shared,) = extract_grid(image, mask, params, [(Affine(-2.0, 50.0), bins)])
    (direct,) = extract_grid(image.with_array(50 - 2 * image.array), mask, params, [(None, bins)])
    np.testing.assert_allclose(shared.values, direct.values)
    with pytest.raises(Refusal, match="says that it is linear, but does not keep a flat image flat"):
        extract_features(image, mask, source("smooth", mode="constant"))


class Faulty(Filter):
    fault: str

    def apply(self, voxels, spacing_mm):
        return {"shape": voxels[1:], "nan": voxels * np.nan}[self.fault]


@pytest.mark.parametrize(
    ("name", "own", "message"),
    [
        ("faulty", {"fault": "shape"}, "return the shape that it is given"),
        ("faulty", {"fault": "nan"}, "the faulty image is not finite"),
        ("faulty", {"fault": "raise"}, r"the faulty filter failed \(KeyError: 'raise'\)"),
        ("faulty", {}, "imageType.faulty.fault: Field required"),
        ("faulty", {"falt": 1}, "did you mean 'fault'"),
        ("math:sqrt", {}, "must be a subclass of radlake.features.filters.Filter"),
        ("missing.py:Filter", {}, "cannot be loaded"),
    ],
)
def test_its_faults_are_refusals(name, own, message):
    filters.register("faulty", Faulty)
    with pytest.raises(Refusal, match=message):
        extract_features(*lesion(), source(name, **own))


def test_the_pyradiomics_engine_refuses_it():
    with pytest.raises(ParamsError, match="use the radlake engine"):
        load_params(source(f"{OUTSIDE}:LocalRange"), engine="pyradiomics")
