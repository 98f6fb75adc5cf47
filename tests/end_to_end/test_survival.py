import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.util import Surv

from radlake import open_lake
from tests.end_to_end.small import radlake

CELL = "sequence = 'T1wce' AND normalization = 'zscore' AND harmonization = 'none'"


def check_against_scikit_survival(lake, components):
    rows = lake.sql(f"SELECT * FROM out_of_fold WHERE experiment = 'survival' AND {CELL}").set_index(
        "scan_id"
    )
    long = lake.sql(f"SELECT scan_id, feature, value FROM features WHERE {CELL}")
    x = long.pivot(index="scan_id", columns="feature", values="value").loc[rows.index].to_numpy()
    y = Surv.from_arrays(rows["observed"] == "event", rows["follow_up"])
    folds, risks = np.stack(rows["folds"])[:, 0], np.stack(rows["scores"])[:, 0]
    for fold in set(folds):
        model = make_pipeline(StandardScaler(), PCA(components, svd_solver="full"), CoxPHSurvivalAnalysis())
        expected = model.fit(x[folds != fold], y[folds != fold]).predict(x[folds == fold])
        np.testing.assert_allclose(risks[folds == fold], expected, atol=1e-4)


def test_held_out_risks_equal_scikit_survival(small):
    check_against_scikit_survival(open_lake(small), components=2)


@pytest.mark.slow
def test_the_demo_finds_its_planted_signal(tmp_path):
    assert "c_index" in radlake("demo", tmp_path).out
    lake = open_lake(tmp_path / "study.yaml")
    assert lake.rows(f"SELECT ci_low FROM results WHERE metric = 'c_index' AND {CELL}")[0]["ci_low"] > 0.55
    check_against_scikit_survival(lake, components=5)
