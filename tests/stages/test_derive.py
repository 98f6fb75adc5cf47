"""Derived regions of synthetic brains, from delivery to the overlays and to a prediction."""

import numpy as np
import pytest
import SimpleITK as sitk
import yaml
from scipy import ndimage

from radlake.demo.brains import write_cohort
from radlake.lake.record import settings_keys
from radlake.predict import load_model
from radlake.report.pictures.choice import list_pictures
from radlake.stages import predict
from tests.end_to_end.small import BRAINS

RIM = {"from": "tumour", "ring_mm": [0, 12], "within": "brain"}
STUDY = {
    "name": "rims",
    "lake": "lake",
    "sources": BRAINS,
    "regions": {"tumour": [1], "rim": RIM, "deep": {"from": "tumour", "ring_mm": [-50, -49]}},
    "clinical": {"path": "clinical.csv", "columns": ["grade"]},
    "extraction": {"params": {"featureClass": {"firstorder": None}}},
}
GRADE = {"name": "grade", "kind": "classification", "target": "grade", "models": "logistic", "regions": "rim"}
GRADE |= {"folds": 2, "repeats": 1, "bootstraps": 100, "leave_one_centre_out": False}
IMAGES = ("images", "preprocess", "extract")


@pytest.fixture
def run(tmp_path, run_study):
    write_cohort(tmp_path, shape=(26, 31, 26), subjects_per_centre=5)
    for unused in (file for name in ("FLAIR", "T1wce", "T2w") for file in tmp_path.rglob(f"{name}.nii.gz")):
        unused.unlink()

    def run(*modules, **keys):
        (tmp_path / "study.yaml").write_text(yaml.safe_dump(STUDY | keys))
        return run_study(tmp_path / "study.yaml", *modules, spark=False)

    return run


def test_a_ring_is_extracted_drawn_and_taken_away_again(run, tmp_path):
    context = run(*IMAGES)
    lake, home = context.lake, tmp_path / "incoming/north/N001"
    drawn, brain = (sitk.ReadImage(home / f"{name}.nii.gz") for name in ("seg", "brain"))
    distances = ndimage.distance_transform_edt(sitk.GetArrayFromImage(drawn) != 1, drawn.GetSpacing()[::-1])
    ring = (distances > 0) & (distances <= 12) & (sitk.GetArrayFromImage(brain) > 0)
    voxels = sitk.GetArrayFromImage(sitk.ReadImage(home / "T1w.nii.gz"))[ring]
    query = "FROM features WHERE subject = 'N001' AND region = 'rim' AND feature LIKE '%_Mean'"
    assert lake.rows(query)[0]["value"] == pytest.approx(voxels[voxels != 0].mean())
    assert [row["item"] for row in context.newly_refused].count("N001/T1w/deep") == 1
    assert "north / N001 / T1w / rim" in [each.title for each in list_pictures(lake, most=99).pictures]
    assert run(*IMAGES).tasks_run == 0

    assert run("images", regions={"tumour": [1]}).tasks_run == 0
    run(*IMAGES, regions={"tumour": [1]})
    assert lake.rows("SELECT DISTINCT region FROM features") == [{"region": "tumour"}]
    assert lake.rows("FROM deliveries WHERE status = 'refused'") == []


@pytest.mark.slow
def test_a_model_of_a_ring_derives_it_from_a_new_patients_mask(run, tmp_path):
    modules = ("images", "sheets", "preprocess", "extract", "harmonize", "evaluate", "models")
    context = run(*modules, experiments=[GRADE])
    context.record.stages = settings_keys(context.study)
    predict.run(context, context.record, {})
    lake, home = context.lake, tmp_path / "incoming/north/N001"
    files = {"image": "T1w", "mask": "seg", "brain_mask": "brain"}
    patient = {role: str(home / f"{name}.nii.gz") for role, name in files.items()}
    found = load_model(tmp_path / "study.yaml").predict(patient).filter(like="probability")
    stored = lake.sql("SELECT probability FROM predictions WHERE subject = 'N001' ORDER BY class_name")
    np.testing.assert_allclose(np.sort(found.to_numpy().ravel()), np.sort(stored["probability"]))
    assert lake.rows("SELECT count(DISTINCT probability) AS n FROM predictions")[0]["n"] > 10
