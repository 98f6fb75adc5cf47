"""The evaluate stage, from a synthetic feature table with three normalizations and two sequences."""

import io
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from rich.console import Console
from sksurv.nonparametric import kaplan_meier_estimator

from radlake.errors import StudyError
from radlake.evaluate.comparisons import plan_comparisons
from radlake.evaluate.subjects import eligible
from radlake.keys import person_id
from radlake.lake import schemas, writer
from radlake.models.recipe import Recipe
from radlake.models.rows import TABLES
from radlake.stages.cohort import cohort_table
from radlake.study.file import study_from
from tests.in_process import InProcess
from tests.models.cohorts import survival

N = 120
FEATURES = [f"original_{family}_F{j}" for family in ("firstorder", "glcm") for j in range(5)]
SURVIVAL = {"kind": "survival", "time": "days", "event": "dead", "bootstraps": 200}
SELECTION = {
    "selectors": ["univariate"],
    "nested_subsamples": 10,
    "nested_keep": 9,
    "subsamples": 10,
    "keep": 9,
}
EXPERIMENTS = [
    SURVIVAL
    | {
        "name": "os",
        "sequences": "T1w",
        "protocol": ["nested", "as-published"],
        "models": ["cox", "poisson"],
        "predictors": {"redundancy": {}, "selection": SELECTION},
        "stability": {"methods": 2},
        "clinical": "age",
        "baselines": ["volume", "centre"],
        "leave_one_centre_out": True,
        "horizons": [200, 99_999],
    },
    SURVIVAL | {"name": "pca", "sequences": "T1w", "normalizations": "zscore", "harmonizations": "combat"},
    SURVIVAL | {"name": "again", "sequences": "T1w", "normalizations": "zscore", "harmonizations": "combat"},
    SURVIVAL
    | {
        "name": "greedy",
        "sequences": "T1w",
        "predictors": {},
        "subgroup": {"centre": "a"},
        "normalizations": "none",
        "harmonizations": "none",
    },
    {
        "name": "grade",
        "kind": "classification",
        "target": "grade",
        "combine": "sequences",
        "normalizations": "zscore",
        "train_centres": "A",
        "trees": 20,
    },
    {
        "name": "site",
        "kind": "centre-identification",
        "sequences": "T1w",
        "normalizations": "none",
        "permutations": 4,
        "trees": 20,
    },
    {"name": "jsd", "kind": "divergence", "sequences": "T1w", "normalizations": "none", "permutations": 2},
]


def write_cohort(folder):
    """Only zscore shows the prognostic feature clearly. kde fails on a fifth of the scans, zscore on one."""
    rng = np.random.default_rng(0)
    people = pd.DataFrame(
        {"centre": np.repeat(["a", "b", "c"], N // 3), "subject": [f"S{i}" for i in range(N)]}
    )
    truth = rng.normal(size=(N, len(FEATURES)))
    days, dead = survival(rng, 1.2 * truth[:, 0])
    grade = np.where(truth[:, 1] + truth[:, 2] > 0, "high", "low")
    clinical = people.assign(days=days, dead=dead * 1.0, age=rng.normal(60, 9, N), grade=grade)
    clinical["arm"] = np.where(people["centre"] == "a", "treated", "control")
    clinical.loc[0, "dead"] = np.nan
    clinical.to_csv(folder / "clinical.csv", index=False)
    shift, volume = 2.0 * (np.arange(N) // (N // 3))[:, None], rng.lognormal(8, 1, N)
    blurred = truth + shift + 3 * rng.normal(size=truth.shape) * (np.arange(len(FEATURES)) == 0)
    tables = [
        pd.concat([people, pd.DataFrame(values, columns=FEATURES)], axis=1)
        .assign(original_shape_VoxelVolume=volume, sequence=sequence, normalization=method)
        .drop(index=absent)
        for sequence, method, values, absent in [
            ("T1w", "none", blurred, []),
            ("T1w", "zscore", truth + shift, [1]),
            ("T1w", "kde", truth, range(0, N, 5)),
            ("T2w", "zscore", rng.normal(size=truth.shape), [2]),
        ]
    ]
    pd.concat(tables).to_csv(folder / "features.csv", index=False)
    return {
        "name": "synthetic",
        "lake": str(folder / "lake"),
        "sources": [{"features": str(folder / "features.csv")}],
        "clinical": [
            {"path": str(folder / "clinical.csv"), "columns": ["days", "dead", "age", "grade", "arm"]}
        ],
        "harmonization": {"methods": ["none", "combat"], "protect": ["age"]},
        "experiments": EXPERIMENTS,
    }


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return write_cohort(tmp_path_factory.mktemp("evaluate"))


def run_here(study, *stages):
    context = InProcess(study_from(study, Path.cwd()), console=Console(file=io.StringIO()))
    for stage in stages or ("sheets", "harmonize", "evaluate"):
        import_module(f"radlake.stages.{stage}").run(context)
    return context


@pytest.fixture(scope="module")
def context(study):
    return run_here(study)


@pytest.fixture(scope="module")
def lake(context):
    return context.lake


def test_the_method_that_shows_the_signal_is_recommended(lake):
    (best,) = lake.rows("FROM recommendations WHERE experiment = 'os' AND protocol = 'nested'")
    assert (best["normalization"], best["harmonization"], best["basis"]) == ("zscore", "combat", "outcome")
    assert best["centre_signal"] < 0.3 < 0.8 < best["untreated_centre_signal"]
    assert (best["above_chance"], best["beats_volume"]) == (True, True)
    (model,) = lake.rows("FROM models WHERE experiment = 'os'")
    assert (model["normalization"], model["harmonization"]) == ("zscore", "combat")
    assert 0.65 < best["corrected_value"] <= best["value"]
    assert min(best["corrected_gain"], best["clinical_gain_ci_low"]) > 0
    baselines = lake.rows("FROM baselines WHERE experiment = 'os' AND protocol = 'nested' AND is_primary")
    assert {row["baseline"]: row["value"] for row in baselines} == pytest.approx(
        {
            "clinical": best["value"] - best["clinical_gain"],
            "centre": 0.5,
            "volume": pytest.approx(0.5, abs=0.15),
        }
    )
    assert len(lake.rows("FROM optimism WHERE is_primary")) == 4
    assert len(lake.rows("FROM ranking WHERE ranking_score IS NOT NULL")) == 8
    assert len(lake.rows("FROM method_combinations WHERE experiment = 'os' AND protocol = 'nested'")) == 3


def test_methods_share_subjects_and_folds_and_exclusions_are_listed(lake):
    query = "SELECT count(DISTINCT folds) AS n FROM out_of_fold WHERE experiment = 'os' GROUP BY person_id"
    assert lake.sql(query)["n"].tolist() == [1] * (N - 2)
    left_out = {
        row["normalization"] or row["person_id"]: row["reason"]
        for row in lake.rows("FROM exclusions WHERE experiment = 'os'")
    }
    assert set(left_out) == {"kde", person_id("a", "S0"), person_id("a", "S1")}
    assert "24 of 120 scans" in left_out["kde"]
    assert len(lake.rows("FROM exclusions WHERE experiment = 'pca' AND reason LIKE '%no features%'")) == 1
    assert lake.rows("SELECT DISTINCT n_subjects FROM recommendations WHERE experiment = 'grade'") == [
        {"n_subjects": N - 2}
    ]


def test_what_cannot_be_evaluated_is_refused_and_the_rest_completes(context):
    reasons = {row["item"]: row["reason"] for row in context.newly_refused}
    assert set(reasons) == {
        "experiment greedy/nested/T1w",
        *(f"experiment os/{p}/T1w/horizon 99999" for p in ("nested", "as-published")),
    }
    assert "11 predictors are more than" in reasons["experiment greedy/nested/T1w"]


def test_the_kaplan_meier_view_equals_scikit_survival(lake):
    where = "WHERE experiment = 'pca' AND {} = 'high' ORDER BY follow_up"
    people, curve = (
        lake.sql("FROM out_of_fold " + where.format("predicted")),
        lake.sql("FROM kaplan_meier " + where.format("risk_group")),
    )
    times, expected = kaplan_meier_estimator(people["observed"] == "event", people["follow_up"])
    np.testing.assert_allclose(curve[["follow_up", "survival"]].T, [times, expected])
    assert curve["n_at_risk"][0] == len(people)


def test_stability_drops_the_feature_that_normalization_changes(lake):
    chosen = "protocol = 'nested' AND normalization = 'zscore' AND harmonization = 'combat'"
    assert (
        lake.rows(
            f"FROM signatures WHERE {chosen} AND in_signature AND fold_share = 1 AND coefficient > 0.5"
        )[0]["feature"]
        == FEATURES[0]
    )
    assert lake.rows("FROM feature_stability WHERE feature = ?", [FEATURES[0]])[0]["correlation"] < 0.8
    (refit,) = lake.rows(f"FROM stable_refits WHERE {chosen} AND is_primary")
    assert refit["value_after"] < refit["ci_low_before"]


def test_centre_experiments_see_the_shift_until_it_is_harmonized(lake):
    signal = {row["harmonization"]: row for row in lake.rows("FROM centre_signal")}
    assert signal["none"]["verdict"] == "centre signal" != signal["combat"]["verdict"]
    divergence = lake.sql(
        "SELECT harmonization, avg(mean_divergence) AS jsd FROM divergences GROUP BY ALL ORDER BY jsd"
    )
    assert divergence["harmonization"].tolist() == ["combat", "none"]
    assert len(lake.rows("FROM group_tests WHERE quantity = 'volume'")) == 4
    assert len(lake.rows("FROM method_tests")) == 2


def test_a_model_of_combined_sequences_is_tested_at_other_centres_and_stored(lake):
    unseen = lake.sql("FROM unseen_centres WHERE metric = 'balanced_accuracy' AND harmonization = 'combat'")
    assert sorted(unseen["centre"]) == ["b", "c"]
    assert unseen["value"].min() > 0.6
    assert lake.sql("FROM calibration WHERE harmonization = 'none'")["n_scans"].sum() == N // 3 - 2
    (model,) = lake.rows("FROM models WHERE experiment = 'grade'")
    recipe = Recipe.from_json(model["recipe"])
    assert (model["cohort"], model["sequence"], recipe.outputs) == (
        "trained at a",
        "T1w+T2w",
        ("high", "low"),
    )
    values = lake.sql(
        "FROM features WHERE subject = 'S5' AND normalization = 'zscore' AND harmonization = 'none'"
    )
    names = values["sequence"] + "/none/none/" + values["feature"]
    covariates = pd.DataFrame({"centre": ["a"], "age": [60.0]})
    probabilities = recipe.predict(pd.DataFrame([values["value"].to_numpy()], columns=names), covariates)
    (truth,) = lake.rows(
        "SELECT DISTINCT observed FROM out_of_fold WHERE experiment = 'grade' AND person_id = ?",
        [person_id("a", "S5")],
    )
    assert probabilities[truth["observed"]][0] > 0.5


def test_a_result_names_its_people_and_the_vectors_that_it_read(lake):
    query = """
        SELECT s.scan_id, unnest(vector_keys) AS key FROM result_subjects s
        JOIN results USING (result_key) WHERE experiment = 'pca' AND is_primary
    """
    read = lake.sql(query).merge(lake.sql("FROM raw_vectors"), on=["scan_id", "key"])
    assert read.groupby(["sequence", "normalization"]).size().to_dict() == {("T1w", "zscore"): N - 2}


def test_the_recommended_cell_is_tested_at_new_centres_by_default(lake):
    (best,) = lake.rows("FROM recommendations WHERE experiment = 'pca'")
    centres = lake.sql("FROM unseen_centres WHERE experiment = 'pca'").set_index("centre")
    drops = centres["validation_value"] - centres["value"]
    assert (sorted(centres.index), best["n_new_centres"]) == (["a", "b", "c"], 3)
    assert (best["worst_centre"], best["worst_centre_drop"]) == (drops.idxmax(), pytest.approx(drops.max()))
    assert best["new_centre_drop"] == pytest.approx(np.average(drops, weights=centres["n_subjects"]))
    assert best["new_centre"] in ("holds", "unclear")
    (site,) = lake.rows("FROM recommendations WHERE experiment = 'site'")
    assert (site["basis"], site["new_centre"]) == ("centre signal", "not tested")


def copied(study, folder, *experiments):
    shutil.copytree(study["lake"], folder / "lake")
    return study | {"lake": str(folder / "lake"), "experiments": experiments}


def test_a_study_without_experiments_is_answered_on_centre_signal(study, lake, tmp_path):
    context = run_here(copied(study, tmp_path), "evaluate")
    first, second = context.lake.rows("FROM recommendations ORDER BY sequence")
    assert (first["harmonization"], first["basis"], first["reason"]) == (
        "combat",
        "centre signal",
        "no outcome",
    )
    assert (second["sequence"], second["new_centre"], context.tasks_run) == ("T2w", "not tested", 0)


def test_an_outcome_that_the_centre_determines_gets_no_clear_choice_and_no_model(study, lake, tmp_path):
    experiment = {"name": "x", "kind": "classification", "target": "arm", "models": "logistic", "repeats": 1}
    given = copied(study, tmp_path, experiment | {"sequences": "T1w", "normalizations": "zscore"})
    found = run_here(given, "evaluate").lake
    (best,) = found.rows("FROM recommendations WHERE experiment = 'x'")
    assert (best["certainty"], best["linked_variable"]) == ("inseparable", "centre")
    assert (best["corrected_value"], best["new_centre"], found.rows("FROM models")) == (
        None,
        "not tested",
        [],
    )


def test_a_run_killed_between_its_commits_leaves_no_row_twice(study, lake, tmp_path):
    given = copied(study, tmp_path, EXPERIMENTS[1])
    killed = run_here(given, "evaluate").lake
    before = killed.rows("FROM results ORDER BY ALL")
    writer.commit(killed, "result_status", remove=list(killed.files("result_status")))
    again = run_here(given, "evaluate")
    assert (again.tasks_run, again.lake.rows("FROM results ORDER BY ALL")) == (5, before)


def test_identical_cells_run_once_and_a_rerun_computes_and_writes_nothing(study, lake):
    assert len(lake.rows("SELECT DISTINCT result_key FROM results WHERE experiment IN ('pca', 'again')")) == 1
    assert len(lake.rows("FROM results WHERE experiment = 'again' AND is_primary")) == 1
    tables = [*TABLES, "experiment_cells", "ranking", "method_tests", "exclusions", "deliveries"]
    before, again = lake.versions(tables), run_here(study, "evaluate")
    assert (again.tasks_run, again.newly_refused, lake.versions(tables)) == (0, [], before)


def plan(study, lake, **keys):
    given = study_from(study | {"experiments": [SURVIVAL | {"name": "x"} | keys]}, ".")
    return plan_comparisons(given, lake, cohort_table(given, lake))


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ({"sequences": "T1"}, "did you mean 'T1w'"),
        ({"subgroup": {"grade": "hihg"}}, "did you mean 'high'"),
        ({"train_centres": "d"}, "no subject is from the training centre 'd'"),
        ({"folds": 100}, "too few for 100 folds"),
        ({"sequences": "T2w", "subgroup": {"subject": "S2"}}, "no scan with features"),
    ],
)
def test_an_experiment_without_subjects_is_refused_with_the_remedy(study, lake, keys, reason):
    found = plan(study, lake, **keys)
    assert not found.comparisons
    assert reason in found.refusals[0][1]


def test_cohorts_are_compared_apart_and_a_missing_column_stops_the_run(study, lake):
    found = plan(study, lake, sequences="T1w", cohorts="grade").comparisons
    assert [each.identity["cohort"] for each in found] == ["high", "low"]
    assert sum(len(each.subjects) for each in found) == N - 2
    with pytest.raises(StudyError, match="no column 'ages'; did you mean 'age'"):
        plan(study, lake, clinical="ages")


def test_the_stage_loads_scikit_learn_only_to_compute():
    code = "import sys, radlake.stages.evaluate; sys.exit('sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.slow
def test_spark_computes_the_same_results_with_a_users_model_among_them(study, lake, run_study, tmp_path):
    own = f"{Path(__file__).parents[1] / 'outside' / 'model.py'}:mean_difference"
    experiments = [EXPERIMENTS[1], EXPERIMENTS[4], EXPERIMENTS[1] | {"name": "own", "models": own}]
    given = study | {"lake": str(tmp_path), "experiments": experiments}
    run_here(given, "sheets", "harmonize")
    computed = run_study(given, "evaluate").lake
    query = "SELECT result_key, metric, value FROM results WHERE experiment IN ('pca', 'grade') ORDER BY ALL"
    pd.testing.assert_frame_equal(computed.sql(query), lake.sql(query))
    assert computed.rows("SELECT model FROM models WHERE experiment = 'own'") == [
        {"model": "mean_difference"}
    ]


@pytest.mark.slow
def test_spark_reads_the_same_results_as_duckdb(context, lake):
    from radlake.lake.catalogue import register

    register(context.spark, lake, "evaluated")
    for name in (name for name in schemas.views() if "experiment_cells" in schemas.needed_by(name)):
        ours = lake.sql(f"SELECT * FROM {name}").select_dtypes("number").astype(float)
        theirs = context.spark.table(f"evaluated.{name}").select(*ours).toPandas().astype(float)
        assert len(ours), name
        np.testing.assert_allclose(np.sort(theirs, axis=0), np.sort(ours, axis=0), atol=1e-12, err_msg=name)


def test_an_image_delivered_under_two_subjects_is_used_once(tmp_path):
    given = {"name": "s", "lake": "lake", "sources": [], "experiments": [SURVIVAL | {"name": "os"}]}
    study = study_from(given, tmp_path)
    people = {"person_id": list("aabcd"), "image_digest": ["x", "x", "x", "y", np.nan]}
    cohort = pd.DataFrame(people).assign(visit="none", centre="a", days=100.0, dead=1.0)
    reasons = eligible(study.experiments[0], study.harmonization, cohort)["reason"]
    assert reasons.notna().tolist() == [False, False, True, False, False]
