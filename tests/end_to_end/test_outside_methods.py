"""A filter, a harmonization and a model, each from one file outside radlake, reach every interface."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
import yaml

from radlake import load_model, open_lake
from tests.end_to_end.small import logged, radlake
from tests.lake.format_1 import cohort

PARAMS = {
    "imageType": {"Original": {}, "filter.py:LocalRange": {"radius": 1}},
    "featureClass": {"firstorder": ["Mean", "Skewness"]},
}
SURVIVAL = {"name": "survival", "kind": "survival", "time": "days", "event": "event", "bootstraps": 100}
OWN = {
    "sources": cohort.STUDY["sources"][0],
    "normalizations": ["zscore"],
    "extraction": {"params": PARAMS, "bin_counts": [16]},
    "harmonization": {"methods": ["harmonization.py:MedianCentring"], "batch": ["centre"]},
    "experiments": [SURVIVAL | {"models": ["model.py:mean_difference"]}],
}


def test_they_reach_sql_mlflow_the_report_and_prediction(tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "outside", tmp_path, dirs_exist_ok=True)
    cohort.deliver(tmp_path, "north", range(14))
    cohort.deliver(tmp_path, "south", range(20, 34))
    (study := tmp_path / "study.yaml").write_text(yaml.safe_dump(cohort.STUDY | OWN))
    radlake("run", study)
    radlake("predict", study)

    lake = open_lake(study)
    medians = lake.sql(
        "SELECT median(value) AS value FROM features "
        "WHERE feature = 'range_firstorder_Mean' AND harmonization = 'MedianCentring' GROUP BY centre"
    )
    assert medians["value"].tolist() == pytest.approx([0, 0], abs=1e-12)
    assert lake.rows("SELECT harmonization, model FROM models") == [
        {"harmonization": "MedianCentring", "model": "mean_difference"}
    ]
    assert {run.data.params["harmonization"] for run in logged(study)[2]} == {"MedianCentring"}
    page = (tmp_path / "lake/report/report.html").read_text("utf-8")
    for sentence in (
        "the local range within 1 voxels",
        "subtracting each batch",
        "weighted by its mean difference",
    ):
        assert sentence in page

    home = tmp_path / "incoming/south/S20"
    patient = pd.read_csv(tmp_path / "clinical.csv").set_index("subject").loc["S20"].to_dict()
    scored = load_model(study).predict(patient | {"image": home / "T1w.nii.gz", "mask": home / "seg.nii.gz"})
    [stored] = lake.sql("SELECT risk FROM predictions WHERE subject = 'S20'")["risk"]
    assert scored["risk"].tolist() == pytest.approx([stored])
