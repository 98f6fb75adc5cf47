"""The reports of whole studies, computed by Spark and opened in Chromium. Resampling is cut down for time."""

from pathlib import Path

import pytest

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
