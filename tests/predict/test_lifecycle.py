"""Synthetic scans from delivery to prediction, through the commands, on Spark and MLflow."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk
import yaml

import radlake
from radlake.cli import main
from radlake.demo.brains import write_cohort
from radlake.errors import Refusal, StudyError
from radlake.lake.reader import Lake
from radlake.predict import load_model
from tests.end_to_end.small import BRAINS

pytestmark = pytest.mark.slow

SHAPE = (26, 31, 26)
SURVIVAL = {"kind": "survival", "time": "days", "event": "event", "folds": 2, "bootstraps": 100}
SURVIVAL |= {"predictors": {"pca": 2}, "penalty": 1}
STUDY = {
    "name": "study",
    "lake": "lake",
    "sources": BRAINS,
    "regions": {"tumour": [1]},
    "clinical": {"path": "clinical.csv", "columns": ["age", "grade", "days", "event"]},
    "extraction": {"params": "Params.yaml"},
}
PYFUNC = """
import json, sys, mlflow
mlflow.set_tracking_uri("sqlite:///" + sys.argv[1])
experiment = mlflow.get_experiment_by_name("study").experiment_id
found = mlflow.search_logged_models([experiment], output_format="list")
(model,) = (m for m in found if m.params["experiment"] == "os" and m.tags["radlake.status"] == "current")
print(mlflow.pyfunc.load_model(model.model_uri).predict(json.loads(sys.argv[2]))["risk"].item())
"""
ALONE = """
import sys
from radlake.cli import main
try:
    main(sys.argv[1:])
finally:
    assert not {"pyspark", "mlflow", "sklearn"}.intersection(sys.modules)
"""


def command(*arguments):
    with pytest.raises(SystemExit) as stop:
        main(list(map(str, arguments)))
    return stop.value.code


def python(code, *arguments):
    done = subprocess.run([sys.executable, "-c", code, *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def write_study(folder, keys, **cohort):
    people = write_cohort(folder, shape=SHAPE, **cohort)
    for unused in [*folder.rglob("FLAIR.nii.gz"), *folder.rglob("T1wce.nii.gz")]:
        unused.unlink()
    (folder / "Params.yaml").write_text("featureClass: {firstorder: , glcm: }\nsetting: {binCount: 16}")
    (folder / "study.yaml").write_text(yaml.safe_dump(STUDY | keys))
    return folder / "study.yaml", people.set_index("subject")


def bring_up_to_date(study):
    radlake.run(study, stages=["ingest", "preprocess", "extract", "harmonize", "evaluate"])


def files_of(folder, people, subject):
    home = folder / "incoming" / people["centre"][subject] / subject
    return {name: str(home / f"{name}.nii.gz") for name in ("T1w", "T2w", "seg", "brain")}


def test_a_model_through_delivery_enrolment_and_forgetting(tmp_path, capsys):
    both = {"name": "grade", "kind": "classification", "target": "grade", "combine": "sequences", "folds": 2}
    keys = {
        "normalizations": [{"method": "histogram-matching", "subject": "N001"}],
        "variables": {"band": {"from": "age", "groups": {"young": [None, 60], "old": [60, None]}}},
        "harmonization": {"methods": ["combat"], "protect": ["age"]},
        "experiments": [
            SURVIVAL | {"name": "os", "sequences": "T2w", "clinical": "band"},
            both | {"models": "logistic", "bootstraps": 100},
        ],
    }
    study, people = write_study(tmp_path, keys, subjects_per_centre=11)
    lake, artifacts = Lake(str(tmp_path / "lake")), tmp_path / "lake/mlflow-artifacts/models"
    shutil.move(tmp_path / "incoming/east", tmp_path / "later")
    sheet = pd.read_csv(tmp_path / "clinical.csv", dtype=str)
    # The template's owner has no outcome, so no result lists them.
    sheet.loc[(sheet["centre"] == "east") | (sheet["subject"] == "N001"), ["grade", "days", "event"]] = ""
    sheet.to_csv(tmp_path / "clinical.csv", index=False)

    def risks():
        return lake.sql("FROM predictions WHERE experiment = 'os' ORDER BY subject").set_index("subject")

    def patient(subject):
        files = files_of(tmp_path, people, subject)
        values = {"centre": people["centre"][subject], "age": str(people["age"][subject])}
        return {"image": files["T2w"], "mask": files["seg"], "brain_mask": files["brain"], **values}

    def options(subject):
        given = patient(subject)
        files = [f"--{name.replace('_', '-')}={given[name]}" for name in ("image", "mask", "brain_mask")]
        values = [f"--set={name}={given[name]}" for name in ("centre", "age")]
        return ["predict", study, "--experiment=os", "--format=json", *files, *values]

    bring_up_to_date(study)
    assert (command("freeze", study), command("predict", study)) == (0, 0)
    first = risks()
    assert list(first.index[~first["in_training"]]) == ["N001"] and first["risk"].nunique() == 22
    with pytest.raises(StudyError, match=r"2 models fit; choose the experiment \(grade, os\)"):
        load_model(study)
    shared = "".join(file.read_text() for file in artifacts.rglob("*") if file.is_file())
    private = [str(tmp_path), "Params.yaml", *first.index, *first["person_id"], *first["scan_id"]]
    assert [text for text in private if text in shared] == []

    # A new centre arrives, and an outcome changes, after the freeze.
    shutil.move(tmp_path / "later", tmp_path / "incoming/east")
    sheet.loc[sheet["subject"] == "S002", "days"] = "9999"
    sheet.to_csv(tmp_path / "clinical.csv", index=False)
    bring_up_to_date(study)
    assert "stay frozen" in capsys.readouterr().err
    assert (command("predict", study), command("predict", study)) == (3, 0)
    assert risks()["reason"].dropna().str.startswith("centre 'east' is not in the fit").sum() == 11
    assert command(*options("E003")) == 1
    assert "Error: centre 'east' is not in the fit" in capsys.readouterr().err

    assert command("enrol", study, "east") == 0
    (alone,) = json.loads(python(ALONE, *options("E003")))
    logged = float(python(PYFUNC, tmp_path / "lake/mlflow.db", json.dumps(patient("E003"))))
    assert command("predict", study) == 0
    after = risks()
    np.testing.assert_allclose([alone["risk"], logged], after["risk"]["E003"], atol=1e-10)
    pd.testing.assert_frame_equal(after.loc[first.index].drop(columns="key"), first.drop(columns="key"))
    assert after["risk"].notna().all() and not after["in_training"]["E003"]

    files = files_of(tmp_path, people, "E003")
    pair = patient("E003") | {"image:T1w": files["T1w"]}
    stored = lake.sql("FROM predictions WHERE subject = 'E003' AND experiment = 'grade' ORDER BY class_name")
    combined = load_model(study, experiment="grade")
    np.testing.assert_allclose(combined.predict(pair).iloc[0, :2].tolist(), stored["probability"], atol=1e-10)
    with pytest.raises(Refusal, match="the model reads T2w; give that scan an image of its own"):
        combined.predict(patient("E003"))

    bring_up_to_date(study)
    versions = lake.versions(["predictions", "fits", "current_fits", "frozen_fits"])
    bring_up_to_date(study)
    assert command("predict", study, "--experiment=os") == 0
    assert lake.versions(versions) == versions
    earlier = set(artifacts.rglob("model.json"))
    assert len(earlier) == 4  # Each of two models, before and after the enrolment.

    template = json.dumps(combined.bundle.method.standards[0][100:103])[1:-1].replace(" ", "")
    assert lake.rows("SELECT key FROM fits WHERE contains(estimates, ?)", [template])
    assert command("forget", study, "N001") in (0, 3)
    assert not earlier.intersection(artifacts.rglob("model.json"))
    assert not lake.rows("SELECT key FROM fits WHERE contains(estimates, ?)", [template])
    assert "N001" not in risks().index


def test_one_patient_is_preprocessed_as_the_lake_was(tmp_path):
    keys = {
        "preprocessing": {"reorient": True, "register": True, "strip_skull": True},
        "normalizations": ["wm"],
        "extraction": {"params": "Params.yaml", "bin_widths": [0.05]},
        "experiments": SURVIVAL | {"name": "os", "sequences": "T2w"},
    }
    study, people = write_study(tmp_path, keys, subjects_per_centre=8, centres=1)
    bring_up_to_date(study)
    assert command("predict", study) == 0
    lake, model = Lake(str(tmp_path / "lake")), load_model(study)
    (stored,) = lake.rows("FROM predictions WHERE subject = 'N002'")
    files = files_of(tmp_path, people, "N002")
    patient = {"image": files["T2w"], "mask": files["seg"], "brain_mask": files["brain"]}
    with pytest.raises(Refusal, match="the study registers each scan to T1w; give that image too"):
        model.predict(patient)
    patient["image:T1w"] = files["T1w"]
    assert model.predict(patient)["risk"].item() == pytest.approx(stored["risk"], abs=1e-10)

    ready = {"preprocessed": True}
    for row in lake.rows("FROM prepared JOIN scans USING (scan_id) WHERE subject = 'N002'"):
        name = f"{row['role'].replace('region', 'mask')}:{row['sequence']}"
        ready[name] = tmp_path / f"{len(ready)}.nrrd"
        sitk.WriteImage(lake.locate([row["key"]])[row["key"]].load().to_sitk(), ready[name])
    assert model.predict(ready)["risk"].item() == pytest.approx(stored["risk"], abs=1e-10)

    for change, message in [
        ({"mask": "absent.nii"}, r"absent\.nii: there is no such file"),
        ({"mask": None}, "T2w has no mask of the region 'tumour'"),
        ({"mask:T2": files["seg"]}, "no image or region is called 'T2'"),
    ]:
        with pytest.raises(Refusal, match=message):
            model.predict(patient | change)
