"""A declared test set, from a synthetic feature table of four centres."""

import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from lifelines import KaplanMeierFitter
from lifelines.statistics import logrank_test
from sksurv.metrics import concordance_index_censored

from radlake.errors import StudyError
from radlake.lake.models import current_models, read_bundle
from radlake.lake.reader import Lake
from radlake.lake.record import settings_keys
from radlake.predict.model import Model
from radlake.report.answers import read_answers
from radlake.stages import freeze
from radlake.stages.preview import preview
from radlake.study.file import study_from
from tests.models.cohorts import survival

N = 160
FEATURES = [f"original_glcm_F{j}" for j in range(6)]
STAGES = ("sheets", "harmonize", "evaluate", "models")


def patients():
    rng = np.random.default_rng(1)
    truth, centre = rng.normal(size=(N, len(FEATURES))), np.arange(N) // 40
    days, dead = survival(rng, truth[:, 0])
    return pd.DataFrame(truth + centre[:, None], columns=FEATURES).assign(
        centre=np.array(["a", "b", "c", "lyon"])[centre],
        subject=[f"S{i}" for i in range(N)],
        visit="first",
        days=days,
        dead=dead * 1.0,
        age=60 + 5 * truth[:, 0] + rng.normal(0, 9, N),
        split=np.where(np.arange(N) % 4, "train", "Test"),
        surgery=pd.date_range("2019-01-01", periods=N, freq="W").strftime("%Y-%m-%d"),
    )


def study_of(folder, table, test, **keys):
    table[["centre", "subject", "visit", *FEATURES]].drop_duplicates().to_csv(
        folder / "features.csv", index=False
    )
    table.drop(columns=FEATURES).to_csv(folder / "clinical.csv", index=False)
    experiment = {
        "name": "os",
        "kind": "survival",
        "time": "days",
        "event": "dead",
        "horizons": 200,
        "clinical": "age",
    }
    experiment |= {"predictors": {}, "repeats": 2, "bootstraps": 100, "leave_one_centre_out": False}
    sheet = {
        "path": str(folder / "clinical.csv"),
        "columns": ["age", "days", "dead", "split", "surgery"],
        "visit": {"column": "visit"},
    }
    given = {
        "name": "synthetic",
        "lake": str(folder / "lake"),
        "sources": [{"features": str(folder / "features.csv")}],
        "clinical": [sheet],
        "harmonization": {"methods": ["none", "combat"]},
        "experiments": [experiment | {"test": test} | keys],
    }
    return study_from(given, Path.cwd())


@pytest.fixture(scope="module")
def lake(tmp_path_factory, run_study):
    study = study_of(tmp_path_factory.mktemp("tested"), patients(), {"centre": "lyon"})
    return run_study(study, *STAGES, spark=False).lake


@pytest.fixture
def rerun(lake, tmp_path, run_study):
    shutil.copytree(lake.uri, tmp_path / "lake")
    return lambda table, **keys: run_study(
        study_of(tmp_path, table, {"centre": "lyon"}, **keys), *STAGES, spark=False
    )


def learned(lake):
    views = (
        "current_fits",
        "ranking",
        "models",
        "coefficients",
        "baseline_survival",
        "out_of_fold",
        "batch_effects",
        "associations",
    )
    return [lake.rows(f"FROM {name} ORDER BY ALL") for name in views]


def test_the_test_scores_equal_the_references_on_the_stored_rows(lake):
    rows = lake.sql("FROM test_predictions")
    event, high = rows["observed"] == "event", rows["predicted"] == "high"
    found = {
        row["metric"]: row["value"] for row in lake.rows("FROM results WHERE ends_with(metric, '_test')")
    }
    assert found["c_index_test"] == pytest.approx(
        concordance_index_censored(event, rows["follow_up"], rows["score"])[0]
    )
    expected = logrank_test(rows["follow_up"][high], rows["follow_up"][~high], event[high], event[~high])
    assert found["logrank_p_test"] == pytest.approx(expected.p_value) and found["c_index_test"] > 0.65
    curve = lake.sql("FROM kaplan_meier WHERE in_test_set AND risk_group = 'high' ORDER BY follow_up")
    reference = KaplanMeierFitter().fit(rows["follow_up"][high], event[high])
    assert curve["survival"].fillna(1).to_numpy() == pytest.approx(
        reference.predict(curve["follow_up"]).to_numpy()
    )
    (clinical,) = lake.rows("FROM baselines WHERE metric = 'c_index_test'")
    own = patients()[120:]
    assert clinical["value"] == pytest.approx(
        concordance_index_censored(own["dead"] > 0, own["days"], own["age"])[0]
    )
    (about,) = lake.rows("FROM test_sets")
    assert (about["n_subjects"], about["enrolled"], about["n_models_scored"]) == (40, ["centre lyon"], 1)
    assert lake.rows("SELECT DISTINCT n_subjects FROM recommendations") == [{"n_subjects": 120}]
    assert not lake.rows("FROM deliveries WHERE status = 'refused'")


def test_the_answer_gives_the_test_score_and_knows_that_its_centre_is_new(lake):
    ((score,), (answer,)) = (
        lake.sql("FROM results WHERE metric = 'c_index_test'")["value"],
        read_answers(lake),
    )
    assert answer.sentence.endswith("its only trial at a new centre is the test set.")
    assert answer.remarks[0].startswith(
        f"On the test set of 40 people, from lyon, it gives C-index {score:.2f}"
    )
    assert answer.badges[1:] == [("open", f"test set: {score:.2f}")]


def test_a_model_predicts_the_baselines_survival_probabilities(lake):
    model = Model(read_bundle(lake, current_models(lake)[0].key))
    found = model.predict(patients().head(5))
    (baseline,) = lake.rows("FROM baseline_survival WHERE day = 200")
    assert found["survival:200"].to_numpy() == pytest.approx(
        baseline["survival"] ** np.exp(found["risk"].to_numpy())
    )


def test_test_outcomes_change_no_fit_choice_or_risk(lake, rerun):
    table = patients()
    table.loc[120:, "days"] = table["days"][120:].to_numpy()[::-1]
    table.loc[[130, 131], "dead"] = np.nan
    after = rerun(table).lake
    assert learned(after) == learned(lake)
    risks = [
        each.sql("SELECT scan_id, score FROM test_predictions").set_index("scan_id") for each in (lake, after)
    ]
    assert len(risks[1]) == 38 and risks[1].equals(risks[0].loc[risks[1].index])
    assert len(after.rows("FROM exclusions")) == 2
    assert after.rows("FROM test_sets")[0]["n_models_scored"] == 1


def test_test_features_change_nothing_learned_and_other_models_are_counted(lake, rerun):
    table = patients()
    table.loc[120:, FEATURES] = np.random.default_rng(0).normal(50, 9, (40, len(FEATURES)))
    assert learned(rerun(table).lake) == learned(lake)
    assert rerun(table, penalty=5).lake.rows("FROM test_sets")[0]["n_models_scored"] == 2


def test_a_period_is_held_out_and_a_scan_without_a_date_is_on_neither_side(tmp_path, run_study):
    table = patients().sample(frac=1, random_state=0).assign(surgery=patients()["surgery"].to_numpy())
    table.iloc[0, table.columns.get_loc("surgery")] = None
    study = study_of(
        tmp_path, table, {"surgery": {"from": table["surgery"].iloc[-50]}}, harmonizations="none"
    )
    lake = run_study(study, *STAGES, spark=False).lake
    sizes = lake.rows("SELECT n_subjects FROM models UNION ALL SELECT n_subjects FROM test_sets")
    assert [row["n_subjects"] for row in sizes] == [109, 50]
    assert [row["reason"] for row in lake.rows("FROM exclusions")] == ["it has no usable surgery"]
    assert "a new centre was not tested" in read_answers(lake)[0].sentence


def test_a_test_set_cannot_be_declared_after_fits_were_frozen_on_it(tmp_path, run_study):
    before = study_of(tmp_path, patients(), {})
    context = run_study(before, "sheets", "harmonize", spark=False)
    context.record.stages = settings_keys(before)
    freeze.run(context, context.record)
    after = study_of(tmp_path, patients(), {"split": "test"})
    assert settings_keys(after)["extract"] != settings_keys(before)["extract"]
    with pytest.raises(StudyError, match="learned from 40 people who are now in a test set"):
        run_study(after, "harmonize", spark=False)


def twice(visit, table):
    return pd.concat([table, table.head(1).assign(visit=visit, split="train")])


@pytest.mark.parametrize(
    ("change", "test", "message"),
    [
        (None, {"split": "tset"}, "is empty: no scan has split tset; did you mean 'Test'"),
        (None, {"surgery": {"from": "2030-01-01"}}, "is empty: surgery runs from 2019-01-06 to 2022"),
        (None, {"split": {"from": "2030-01-01"}}, "'split' does not hold dates"),
        (None, {"centre": "*"}, "leaves none to train on"),
        (None, {"splt": "test"}, "there is no column 'splt'"),
        (
            lambda t: t.assign(dead=t["dead"].mask(t["split"] == "Test", 0)),
            {"split": "test"},
            "has no events",
        ),
        (partial(twice, "second"), {"split": "test"}, "a/S0 has scans on both sides"),
        (partial(twice, "first"), {"split": "test"}, "a person is listed on both sides"),
    ],
)
def test_check_stops_at_a_bad_test_set(tmp_path, change, test, message):
    study = study_of(tmp_path, change(patients()) if change else patients(), test)
    assert message in str(preview(study, Lake(study.lake)).error)
