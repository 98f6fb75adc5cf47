"""A user's harmonization, from a file, a registration or an entry point."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from pandas.testing import assert_frame_equal

from radlake.errors import Refusal, StudyError
from radlake.harmonize import register, registry
from radlake.harmonize.fitted import Fitted
from radlake.harmonize.methods import fit_harmonization
from radlake.harmonize.options import Harmonization
from radlake.registry import LOADED
from tests.harmonize.cohorts import fit, synthetic
from tests.outside.harmonization import MedianCentring

SOURCE = (Path(__file__).parents[1] / "outside/harmonization.py").read_text()
LABEL = "MedianCentring"


@pytest.fixture(autouse=True)
def _forget_users_methods():
    yield
    for known in (registry.DECLARED, registry.HARMONIZATIONS.registered, LOADED):
        known.clear()


def declare(folder, source=SOURCE):
    folder.mkdir(exist_ok=True)
    (folder / "own.py").write_text(source)
    given = {"methods": ["none", f"own.py:{LABEL}"], "batch": "b0"}
    return Harmonization.model_validate(given, context={"folder": folder})


def test_a_file_is_named_fitted_stored_applied_and_enrolled(tmp_path):
    features, covariates, _ = synthetic()
    settings = declare(tmp_path)
    assert settings.labels() == ["none", LABEL]
    assert settings.model_dump(context={"folder": tmp_path})["methods"] == ("none", f"own.py:{LABEL}")
    assert settings.method(LABEL).sentence == "subtracting each batch's median"
    assert settings.method(LABEL).smallest_batch == 2
    text = fit_harmonization(LABEL, settings, features[covariates["b0"] != "A"], covariates, seed=0).to_json()
    assert "own.py" not in text
    enrolled = Fitted.from_json(Fitted.from_json(text).enrol(features, covariates).to_json())
    expected = features - features.groupby(covariates["b0"]).transform("median")
    assert_frame_equal(enrolled.apply(features, covariates), expected)


def test_a_stored_fit_follows_a_moved_file_but_not_an_edited_one(tmp_path):
    features, covariates, _ = synthetic()
    fitted = fit_harmonization(LABEL, declare(tmp_path / "a"), features, covariates, seed=0)
    expected = fitted.apply(features, covariates)
    (tmp_path / "a/own.py").unlink()
    edited = declare(tmp_path / "b", SOURCE.replace("return values -", "return values +"))
    assert edited.method(LABEL).version != fitted.steps[0].code
    with pytest.raises(Refusal, match="MedianCentring is absent, or has changed since the fit"):
        fitted.apply(features, covariates)
    declare(tmp_path / "c")
    assert_frame_equal(fitted.apply(features, covariates), expected)


def test_a_registration_and_an_entry_point_give_bare_names(tmp_path, monkeypatch):
    register("medians", MedianCentring)
    (tmp_path / "plugin-1.dist-info").mkdir()
    (tmp_path / "plugin-1.dist-info/METADATA").write_text("Name: plugin\nVersion: 1\n")
    (tmp_path / "plugin-1.dist-info/entry_points.txt").write_text(
        f"[radlake.harmonizations]\ninstalled = tests.outside.harmonization:{LABEL}\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    features, covariates, _ = synthetic()
    for name in ("medians", "installed"):
        found = fit(name, features, covariates, methods=name, batch="b0").apply(features, covariates)
        np.testing.assert_allclose(found.groupby(covariates["b0"]).median(), 0, atol=1e-12)


@pytest.mark.parametrize(
    ("old", "new", "error", "message"),
    [
        ("@dataclass\n", "", StudyError, "must be a dataclass with the methods"),
        ("list[Floats]", "list[np.ndarray]", StudyError, "cannot be stored as JSON"),
        ("return self\n", "return None\n", Refusal, "must return an instance"),
        ("return values -", "return values[:1, :1] + 0 if 1 else", Refusal, r"returned the shape \(1, 1\)"),
        ("enrol(", "learn(", Refusal, "cannot learn a new batch"),
    ],
)
def test_a_faulty_method_is_explained(tmp_path, old, new, error, message):
    features, covariates, _ = synthetic()
    settings, known = declare(tmp_path, SOURCE.replace(old, new)), features[covariates["b0"] != "A"]

    def use():
        fitted = fit_harmonization(LABEL, settings, known, covariates, seed=0)
        fitted.apply(known, covariates)
        fitted.enrol(features, covariates)

    with pytest.raises(error, match=message):
        use()


def test_no_name_falls_through_to_a_default_or_hides_another():
    with pytest.raises(StudyError, match="unknown harmonization 'joints'; did you mean 'joint'"):
        fit("joints", *synthetic()[:2], batch="b0")
    for methods in (["own.py:ComBat"], ["a.py:Own", "b.py:Own"]):
        with pytest.raises(ValueError, match="two harmonizations are called"):
            Harmonization(methods=methods)


def test_reading_the_settings_loads_no_method():
    code = (
        "import sys; from radlake.harmonize.options import Harmonization as H;"
        "H(methods=['shrinkage', 'absent.py:Own']).labels(); print({'numba', 'scipy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
