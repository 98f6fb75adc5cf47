"""The reports of whole studies, computed by Spark and opened in Chromium. Resampling is cut down for time."""

import re
import shutil
from pathlib import Path

import pytest
import SimpleITK as sitk

from radlake.demo.study import write_demo
from radlake.stages.context import Context
from radlake.stages.pipeline import run_stages
from radlake.study.file import load_study
from tests.report.browser import assert_sound

pytestmark = pytest.mark.slow

UPENN = Path(__file__).parents[1] / "studies/upenn-sources.yaml"


def check(study, **changes):
    experiments = tuple(each.model_copy(update=changes.get(each.kind, {})) for each in study.experiments)
    context = Context(study.model_copy(update={"experiments": experiments}))
    run_stages(context)
    folder = Path(study.lake, "report")
    text = assert_sound(folder / "report.html")
    chosen = context.lake.sql("SELECT * FROM recommendations")
    assert len(chosen) and all(
        f"{score:.2f}" in text for score in chosen["corrected_value"][chosen["kind"] == "survival"]
    )
    assert "may not match" not in text
    names = context.lake.sql("SELECT subject, person_id FROM scans").to_numpy().ravel()
    shared = text + "".join(file.read_text("utf-8") for file in folder.glob("figures/*"))
    assert [name for name in names if name in shared] == []
    if study.image_sources:
        assert "worst first" in assert_sound(folder / "overlays.html")
    return text


def test_demo(tmp_path):
    study = load_study(write_demo(tmp_path / "demo", subjects_per_centre=12))
    study = study.model_copy(update={"normalizations": study.normalizations[:2]})
    assert "36 people" in check(study, **{"centre-identification": {"permutations": 3, "trees": 10}})


def test_sarcoma(data, tmp_path):
    study = load_study(data.parent / "studies/sts.yaml", lake=tmp_path)
    text = check(study, **{"centre-identification": {"permutations": 3, "trees": 10}})
    assert "no usable value of vendor" in text


def test_radiogenomics(data, tmp_path):
    study = load_study(data.parent / "studies/radiogenomics.yaml", lake=tmp_path)
    assert "191 people" in check(study, survival={"repeats": 1})


def test_upenn(data, tmp_path):
    study = load_study(UPENN, lake=tmp_path)
    predictors = study.experiments[0].predictors.model_copy(update={"selection": None, "pca": 5})
    text = check(study, survival={"predictors": predictors})
    assert "as-published: scores are optimistic" in text and "was tried" in text


def write_heads(data, folder):
    """Two real heads, each also with a fault: a transform that is 8 mm off, or a shifted brain mask."""
    raw, stripped = (
        data / "ms-brain/longitudinal/raw/patient01",
        data / "ms-brain/cross_sectional/MNI/patient07",
    )
    for subject in ("raw", "misregistered"):
        (folder / subject).mkdir()
        for sequence, name in (("T1w", "T1W"), ("FLAIR", "FLAIR")):
            shutil.copyfile(raw / f"study1_{name}.nii.gz", folder / subject / f"{sequence}.nii.gz")
    sitk.WriteTransform(sitk.TranslationTransform(3, (8, 0, 0)), folder / "misregistered/FLAIR.tfm")
    head = sitk.ReadImage(next(stripped.glob("T1_*")))
    for subject, shift in (("stripped", 0), ("masked-badly", 12)):
        (folder / subject).mkdir()
        sitk.WriteImage(head, folder / subject / "T1w.nii.gz")
        sitk.WriteImage(sitk.CyclicShift(head > 0, (0, shift, 0)), folder / subject / "brain.nii.gz")
    source = {"centre": "ms", "path": str(folder), "images": "{subject}/{sequence}.nii.gz"}
    source |= {"brain_masks": "{subject}/brain.nii.gz", "transforms": "{subject}/{sequence}.tfm"}
    steps = dict.fromkeys(["bias_correction", "brain_extraction", "register"], True)
    return {"name": "heads", "lake": str(folder.parent / "lake"), "sources": [source], "preprocessing": steps}


def test_faults_planted_in_real_heads_come_first(data, run_study, tmp_path):
    (tmp_path / "heads").mkdir()
    run_study(write_heads(data, tmp_path / "heads"), "images", "preprocess", "report", spark=False)
    text = assert_sound(tmp_path / "lake/report/overlays.html")
    assert set(re.findall(r"^[12]\. ms / (.*?)(?:, \d+ ml)?$", text, re.MULTILINE)) == {
        "misregistered / FLAIR on T1w registration",
        "masked-badly / T1w brain mask",
    }
    assert text.count("does not line up") == text.count("does not fit the head") == 1
    assert "bias field" in text
