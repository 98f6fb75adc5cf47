"""The registry of feature families, and a user's own."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from radlake import registry
from radlake.errors import Refusal
from radlake.features import families
from radlake.features.families import Family
from radlake.features.grid import extract_grid
from radlake.features.options import Extraction
from radlake.features.params import Discretization, ParamsError, load_params
from radlake.features.single import extract_features
from radlake.keys import digest
from radlake.normalize.maps import Affine
from tests.features.installed import install
from tests.features.oracle import lesion

OUTSIDE = Path(__file__).parents[1] / "outside/family.py"


@pytest.fixture(autouse=True)
def _forget_loaded_families():
    yield
    families.FAMILIES.registered.clear()
    registry.LOADED.clear()


@pytest.mark.parametrize(
    ("text", "prefix"),
    [
        ("featureClass: {'family.py:Tails': []}\nsetting: {binCount: 1}", "original_"),
        ("standard: ibsi\nbin_count: 1\nfeatures: ['family.py:Tails']", ""),
    ],
)
def test_it_is_found_beside_a_parameter_file_of_either_convention(tmp_path, text, prefix):
    shutil.copy(OUTSIDE, tmp_path)
    (tmp_path / "params.yaml").write_text(text)
    image, mask = lesion()
    low, high = np.percentile(image.array[mask.array > 0], [1, 99])
    expected = {f"{prefix}tails_p1": low, f"{prefix}tails_p99": high, f"{prefix}tails_TopLevelShare": 1}
    assert extract_features(image, mask, tmp_path / "params.yaml") == pytest.approx(expected)


def test_it_sees_each_cells_normalized_intensities():
    params = load_params({"featureClass": {f"{OUTSIDE}:Tails": ["p1", "p99"]}})
    cells = [(each, Discretization(count=8)) for each in (None, Affine(-2.0, 5.0))]
    plain, mapped = extract_grid(*lesion(), params, cells)
    np.testing.assert_allclose(mapped.values, 5 - 2 * plain.values[::-1])


@pytest.mark.parametrize(
    "block",
    [{"featureClass": {"family.py:Tails": None}}, {"standard": "ibsi", "features": ["family.py:Tails"]}],
)
def test_keys_and_models_follow_its_code_and_not_its_folder(tmp_path, block):
    copy = Path(shutil.copy(OUTSIDE, tmp_path))
    here, there = (
        Extraction.model_validate({"params": block}, context={"folder": folder})
        for folder in (tmp_path, OUTSIDE.parent)
    )
    stored, key = here.portable_params(), digest(here.load_params())
    assert "family.py" not in str(stored)
    assert digest(load_params(stored)) == digest(there.load_params()) == key
    registry.LOADED.clear()
    copy.write_text(copy.read_text().replace("[1, 99]", "[2, 98]"))
    assert digest(here.load_params()) != key
    with pytest.raises(
        ParamsError, match="the code of the feature family 'Tails' is not loaded, or has changed"
    ):
        load_params(stored)


def test_an_installed_package_adds_one_through_an_entry_point(tmp_path, monkeypatch):
    install(OUTSIDE, tmp_path, monkeypatch, group="radlake.families", entry="ends = my_families:Tails")
    assert load_params({"featureClass": {"ends": []}}).feature_names()[0] == "original_tails_p1"


def test_a_fault_in_its_code_refuses_the_scan_by_name():
    class Forgetful(Family):
        name, features = "forgetful", ("one", "two")

        def measure(self, sample):
            return {"one": 1.0}

    families.register("forgetful", Forgetful)
    with pytest.raises(Refusal, match=r"the forgetful family failed \(KeyError: 'two'\)"):
        extract_features(*lesion(), {"featureClass": {"forgetful": []}})


@pytest.mark.parametrize(
    ("declared", "message"),
    [
        ({"features": ("one",)}, "needs a `name`"),
        ({"name": "GLCM", "features": ("one",)}, "no built-in family has"),
        ({"name": "mine", "features": "one"}, "needs a list of `features`"),
        ({"name": "mine", "features": ("one",), "reads": "voxels"}, "reads 'voxels'; use mask"),
    ],
)
def test_a_wrong_declaration_is_refused(declared, message):
    families.register("mine", type("Mine", (Family,), declared))
    with pytest.raises(ParamsError, match=message):
        load_params({"featureClass": {"mine": []}})


def test_checking_parameters_loads_nothing_heavy():
    code = (
        "import sys; from radlake.features.params import load_params; import radlake.features.ibsi.tags; "
        "load_params(); load_params('ibsi:A').sentence; print(*sys.modules)"
    )
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"numba", "scipy", "SimpleITK"}.intersection(loaded.split())
