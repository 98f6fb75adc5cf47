"""What a paper needs comes out of one `radlake run` on public data, and equals the reference libraries.

The references get only what a user can export: the views, `lake.features` and the stored recipe.
"""

import html
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import closing, suppress
from functools import cache
from http.client import HTTPConnection
from urllib.parse import urlsplit
from urllib.request import url2pathname

import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk
import statsmodels.api as sm
from lifelines import CoxPHFitter, KaplanMeierFitter
from lifelines.statistics import logrank_test, proportional_hazard_test
from scipy import special, stats
from sklearn.metrics import balanced_accuracy_score, brier_score_loss, roc_auc_score, roc_curve
from sksurv.linear_model import CoxnetSurvivalAnalysis
from sksurv.linear_model.coxph import BreslowEstimator
from sksurv.metrics import brier_score, concordance_index_censored, cumulative_dynamic_auc
from sksurv.nonparametric import CensoringDistributionEstimator
from sksurv.util import Surv
from statsmodels.stats.proportion import proportion_confint

from radlake import load_model, open_lake
from radlake.study.file import load_study
from tests import loopback
from tests.end_to_end import papers
from tests.end_to_end.small import assert_same_views, logged, radlake
from tests.report.browser import assert_sound

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:::mlflow", "ignore:::sqlalchemy")]

SURVIVAL = ["upenn/selected", "upenn/net", "lgg/survival"]
CLASSES = ["upenn/mgmt", "lgg/idh", "lgg/idh-net"]
COX, LOGISTIC = ["upenn/selected", "lgg/survival"], ["upenn/mgmt", "lgg/idh"]


def of(names):
    return pytest.mark.parametrize("paper", names, indirect=True)


@pytest.fixture(scope="module")
def studies(data, tmp_path_factory):
    @cache
    def run(name):
        study = getattr(papers, f"write_{name}")(data, tmp_path_factory.mktemp(name))
        radlake("run", study)
        return study

    return run


@pytest.fixture(scope="module")
def paper(request, studies):
    name, experiment = request.param.split("/")
    return papers.Paper(studies(name), experiment)


def assert_close(found, expected, tolerance=1e-9):
    np.testing.assert_allclose(np.asarray(found, float), np.asarray(expected, float), tolerance, tolerance)


def outcome(rows):
    return Surv.from_arrays(rows["event"], rows["follow_up"])


def ends(row):
    return [row["ci_low"], row["ci_high"]]


def settings(paper):
    return next(each for each in load_study(paper.study).experiments if each.name == paper.experiment)


def concordance(rows):
    """Return the concordant pairs, a tie counting half, and all comparable pairs. With classes, the AUC's."""
    days = rows["follow_up"].fillna(2.0 - rows["event"])
    if not (rows["event"] & ((days < days.max()) | (~rows["event"] & (days == days.max())).any())).any():
        return np.zeros(2)
    _, right, wrong, tied, _ = concordance_index_censored(rows["event"], days, rows["score"], tied_tol=0)
    return np.array([right + tied / 2, right + wrong + tied])


def repeat(rows, index):
    return rows.assign(score=rows["scores"].str[index], fold=rows["folds"].str[index])


def surviving(paper, rows, days):
    baseline = paper.view("baseline_survival").set_index("day")["survival"]
    return baseline[list(days)].to_numpy() ** np.exp(rows[["score"]].to_numpy())


def weights_at(rows, day):
    """Return who had an event by a day, and the weights that make up for those censored before it."""
    chance = CensoringDistributionEstimator().fit(outcome(rows)).predict_proba
    case = (rows["event"] & (rows["follow_up"] <= day)).to_numpy()
    return case, (case | (rows["follow_up"] > day)).to_numpy() / chance(np.minimum(rows["follow_up"], day))


def assert_bootstrap_interval(score, values):
    """Two bootstraps differ by their random draws: here by under a tenth of the interval's width."""
    rng = np.random.default_rng(0)
    low, high = stats.bootstrap((values,), np.mean, method="percentile", rng=rng).confidence_interval
    assert_close(score["value"], np.mean(values))
    assert ends(score) == pytest.approx([low, high], abs=0.1 * (high - low))


def assert_decision_curves(paper, probability, case, weight, **which):
    for series, treated in (("model", probability), ("everyone", np.ones(len(case)))):
        curve = paper.curve("decision", series=series, **which)
        gains = [(treated >= at) * weight * np.where(case, 1, -at / (1 - at)) for at in curve["x"]]
        assert_close(curve["y"], np.mean(gains, axis=1))


def calibration_groups(curve, probability):
    """Yield each point with the positions of its people, who follow each other by probability."""
    assert curve["n_subjects"].sum() == len(probability)
    groups = np.split(np.argsort(probability), curve["n_subjects"].cumsum()[:-1])
    for point, group in zip(curve.to_dict("records"), groups, strict=True):
        assert_close(point["x"], probability[group].mean())
        yield point, group


@of(SURVIVAL + CLASSES)
def test_the_cross_validated_score_counts_pairs_within_folds_and_centres(paper):
    repeats = (repeat(paper.training, index) for index in range(2))
    right, pairs = sum(concordance(own) for rows in repeats for _, own in rows.groupby(["fold", "centre"]))
    assert_close(paper.scores["value"][paper.model["metric"]], right / pairs)
    assert not set(paper.training["person_id"]) & set(paper.test["person_id"])


@of(SURVIVAL + CLASSES)
def test_the_test_score_is_the_references_and_its_interval_has_a_jackknifes_width(paper):
    rows, score = paper.test, paper.scores.loc[f"{paper.model['metric']}_test"]
    assert_close(score["value"], np.divide(*concordance(rows)))
    left_out = [np.divide(*concordance(rows.drop(scan))) for scan in rows.index]
    error = np.std(left_out) * np.sqrt(len(rows) - 1)
    reach = np.ptp(special.logit(ends(score))) / 2 * score["value"] * (1 - score["value"])
    # radlake takes out the variance that the jackknife counts twice, which shows in a small test set.
    assert reach / 1.96 == pytest.approx(error, rel=0.03 if len(rows) > 50 else 0.3)


@of(["upenn/selected", "upenn/net"])
def test_the_table_of_coefficients_gives_the_test_scores_from_exported_features(paper):
    rows, risk = paper.features.loc[paper.test.index], 0
    for term in paper.view("coefficients").itertuples():
        name, _, level = term.predictor.partition("=") if term.reference_level else (term.predictor, "", "")
        values = (rows[name] == level).astype(float).mask(rows[name].isna()) if level else rows[name]
        risk += term.coefficient * ((values - term.mean) / term.sd).fillna(0)
    assert_close(paper.test["score"], risk)


@of(COX + LOGISTIC)
def test_ratios_and_their_intervals_equal_statsmodels(paper):
    rows, terms, x = (
        paper.training,
        paper.view("coefficients").sort_values("position"),
        paper.design.to_numpy(),
    )
    if paper.model["kind"] == "survival":
        model, beta = (
            sm.PHReg(rows["follow_up"].to_numpy(), x, rows["event"].to_numpy()),
            np.zeros(x.shape[1]),
        )
    else:
        model, beta = (
            sm.Logit(rows["event"].to_numpy(float), np.c_[x, np.ones(len(x))]),
            np.zeros(x.shape[1] + 1),
        )
    ridge = np.diag(settings(paper).penalty * (np.arange(len(beta)) < x.shape[1]))
    for _ in range(20):  # Newton's method, since statsmodels gives no interval under a penalty.
        covariance = np.linalg.inv(ridge - model.hessian(beta))
        beta += covariance @ (model.score(beta) - ridge @ beta)
    logs = beta[:, None] + np.outer(np.sqrt(np.diag(covariance)), stats.norm.ppf([0.5, 0.025, 0.975]))
    assert terms["predictor"].tolist() == list(paper.design)
    assert_close(x.std(axis=0)[terms["source"] != "clinical"], 1, 0.01)
    # scikit-learn's solver fits the logistic model, and stops sooner.
    tolerance = 1e-5 if paper.model["kind"] == "survival" else 3e-3
    assert_close(terms[["ratio", "ci_low", "ci_high"]], np.exp(logs[: len(terms)]), tolerance)
    assert (
        terms["optimistic"].tolist()
        == (terms["source"].eq("feature") & (paper.experiment == "selected")).tolist()
    )


@of(["upenn/net"])
def test_the_elastic_net_is_scikit_survivals_at_the_penalty_that_it_chose(paper):
    rows, x, share = paper.training, paper.design, settings(paper).l1_ratio
    beta = paper.view("coefficients").set_index("predictor")["coefficient"].reindex(x.columns, fill_value=0)
    model = sm.PHReg(rows["follow_up"].to_numpy(), x.to_numpy(), rows["event"].to_numpy())
    # At the optimum, the penalty's slope balances the likelihood's for every predictor that was kept.
    pulls = (model.score(beta.to_numpy()) / len(x))[beta != 0] / (share * np.sign(beta) + (1 - share) * beta)[
        beta != 0
    ]
    reference = CoxnetSurvivalAnalysis(l1_ratio=share, alphas=[pulls.median()], tol=1e-12).fit(
        x, outcome(rows)
    )
    assert_close(beta, reference.coef_[:, 0], 3e-3)
    assert 0 < np.count_nonzero(beta) < len(beta) / 2


@of(COX)
def test_the_checks_of_proportional_hazards_equal_lifelines(paper):
    rows, terms = paper.training, paper.view("coefficients").sort_values("position")
    risk = (paper.design @ terms["coefficient"].to_numpy()).to_frame("risk")
    for x, found in ((paper.design, terms), (risk, paper.view("model_checks"))):
        table = x.assign(time=rows["follow_up"], event=rows["event"])
        # lifelines penalises standardised predictors and the mean likelihood.
        penalty = settings(paper).penalty * (x is not risk) / len(x) / x.var().to_numpy()
        fit = CoxPHFitter(penalizer=penalty).fit(table, "time", "event")
        expected = proportional_hazard_test(fit, table, time_transform="km").summary["p"][list(x)]
        # lifelines breaks tied times by Efron's rule, and radlake by Breslow's.
        assert found["proportional_hazards_p"].to_numpy() == pytest.approx(expected.to_numpy(), abs=0.01)


@of(SURVIVAL)
def test_baseline_survival_and_predicted_probabilities_equal_scikit_survival(paper):
    rows, baseline = paper.training, paper.view("baseline_survival")
    found = load_model(paper.study, experiment=paper.experiment).predict(paper.features.loc[rows.index])
    breslow = BreslowEstimator().fit(
        found["risk"].to_numpy(), rows["event"].to_numpy(), rows["follow_up"].to_numpy()
    )
    assert_close(baseline["survival"], breslow.baseline_survival_(baseline["day"].to_numpy()))
    for day in settings(paper).horizons:
        expected = [curve(day) for curve in breslow.get_survival_function(found["risk"].to_numpy())]
        assert_close(found[f"survival:{day:g}"], expected)
    assert_close(paper.view("test_sets")["cut_off"], found["risk"].median())


@of(SURVIVAL)
def test_time_dependent_scores_on_the_test_set_equal_scikit_survival(paper):
    rows, area, error = paper.test, paper.curve("auc"), paper.curve("brier")
    known, days = outcome(rows), area["day"].to_numpy()
    assert_close(area["y"], cumulative_dynamic_auc(known, known, rows["score"], days, tied_tol=0)[0])
    assert_close(error["y"], brier_score(known, known, surviving(paper, rows, days), days)[1])
    alike = np.tile(KaplanMeierFitter().fit(rows["follow_up"], rows["event"]).predict(days), (len(rows), 1))
    assert_close(
        paper.curve("brier", series="no model")["y"], brier_score(known, known, alike, days)[1], 1e-3
    )
    for day in settings(paper).horizons:
        (case, weight), probability = weights_at(rows, day), 1 - surviving(paper, rows, [day])[:, 0]
        assert_close(paper.scores["value"][f"auc_at_{day:g}_test"], paper.curve("auc", day=day)["y"])
        assert_bootstrap_interval(
            paper.scores.loc[f"brier_at_{day:g}_test"], weight * (case - probability) ** 2
        )
        assert_bootstrap_interval(
            paper.scores.loc[f"calibration_offset_at_{day:g}_test"], weight * case - probability
        )
        assert_decision_curves(paper, probability, case, weight, day=day)
        roc, (false, true, _) = (
            paper.curve("roc", day=day),
            roc_curve(case, rows["score"], sample_weight=weight),
        )
        assert_close(roc["y"], [true[false <= rate + 1e-9].max() for rate in roc["x"]])


@of(["upenn/selected", "upenn/net"])
def test_the_cross_validated_auc_over_time_is_scikit_survivals_within_folds(paper):
    rows, curve = repeat(paper.training, 0), paper.curve("auc", sample="cross-validation")
    for day, found in zip(curve["day"], curve["y"], strict=True):
        case, weight = weights_at(rows, day)
        areas, pairs = [], []
        for own in (rows["fold"] == fold for fold in rows["fold"].unique()):
            areas += [roc_auc_score(case[own], rows["score"][own], sample_weight=weight[own])]
            pairs += [weight[own & case].sum() * weight[own & ~case].sum()]
        assert_close(found, np.average(areas, weights=pairs))


@of(SURVIVAL)
def test_survival_calibration_equals_lifelines_and_statsmodels(paper):
    rows, slope = paper.test, paper.scores.loc["calibration_slope_test"]
    fit = sm.PHReg(rows["follow_up"].to_numpy(), rows[["score"]].to_numpy(), rows["event"].to_numpy()).fit()
    assert_close([slope["value"], *ends(slope)], [*fit.params, *fit.conf_int()[0]], 1e-5)
    for day in settings(paper).horizons:
        probability = 1 - surviving(paper, rows, [day])[:, 0]
        for point, group in calibration_groups(paper.curve("calibration", day=day), probability):
            curve = KaplanMeierFitter().fit(rows["follow_up"].iloc[group], rows["event"].iloc[group])
            assert_close(point["y"], 1 - curve.predict(day))
            if 0 < point["y"] < 1:
                assert_close(ends(point), 1 - curve.confidence_interval_.loc[:day].iloc[-1].to_numpy()[::-1])


@of(SURVIVAL)
def test_risk_groups_their_curves_and_the_log_rank_test_equal_lifelines(paper):
    rows, high = paper.test, paper.test["score"] > paper.view("test_sets")["cut_off"].item()
    assert high.tolist() == rows["predicted"].eq("high").tolist()
    groups = rows[high], rows[~high]
    expected = logrank_test(*(each[column] for column in ("follow_up", "event") for each in groups))
    assert_close(paper.scores["value"]["logrank_p_test"], expected.p_value)
    for (tested, group), steps in paper.chosen("kaplan_meier").groupby(["in_test_set", "risk_group"]):
        own = (rows if tested else paper.training).query(f"predicted == '{group}'")
        curve = KaplanMeierFitter().fit(own["follow_up"], own["event"])
        assert_close(steps["survival"].fillna(1), curve.predict(steps["follow_up"].to_numpy()))
        assert_close(steps["n_at_risk"], curve.event_table["at_risk"][steps["follow_up"]])


@of(SURVIVAL)
def test_the_cross_validated_log_rank_statistic_is_statsmodels_divided_by_at_most_two(paper):
    rows = paper.training
    plain, _ = sm.duration.survdiff(
        rows["follow_up"], rows["event"], rows["predicted"], strata=rows["centre"]
    )
    assert 1 <= plain / stats.chi2.isf(paper.scores["value"]["logrank_p"], 1) <= 2 + 1e-9


@of(CLASSES)
def test_a_classifiers_scores_and_curves_equal_the_references(paper):
    for sample, rows in (("test", paper.test), ("cross-validation", repeat(paper.training, 0))):
        case, probability = rows["event"].to_numpy(), rows["score"].to_numpy()
        assert_decision_curves(paper, probability, case, 1.0, sample=sample)
        if rows["score"].is_unique:
            for point, group in calibration_groups(paper.curve("calibration", sample=sample), probability):
                interval = proportion_confint(case[group].sum(), len(group), method="wilson")
                assert_close([point["y"], *ends(point)], [case[group].mean(), *interval])
    rows, scores = paper.test, paper.scores["value"]
    case, probability = rows["event"].to_numpy(float), rows["score"].to_numpy()
    assert_close(scores["auc_test"], roc_auc_score(case, probability))
    assert_close(
        scores["balanced_accuracy_test"], balanced_accuracy_score(rows["observed"], rows["predicted"])
    )
    assert_close(scores["brier_test"], brier_score_loss(case, probability))
    assert_close(scores["calibration_slope_test"], sm.OLS(case, sm.add_constant(probability)).fit().params[1])
    assert_bootstrap_interval(paper.scores.loc["brier_test"], (case - probability) ** 2)
    assert_bootstrap_interval(paper.scores.loc["calibration_offset_test"], case - probability)
    roc, (false, true, _) = paper.curve("roc"), roc_curve(case, probability)
    assert_close(roc["y"], [true[false <= rate + 1e-9].max() for rate in roc["x"]])


def table_in(page, title):
    markup = page.partition(f"<h3>{title}</h3>")[2].partition("</table>")[0]
    head, *rows = (re.findall(r"<t[hd][^>]*>(.*?)</t[hd]>", row) for row in markup.split("<tr>")[1:])
    return pd.DataFrame(rows, columns=head).map(html.unescape).set_index(head[0])


@of(COX)
def test_the_table_of_characteristics_equals_pandas_and_lifelines(paper):
    table = table_in((paper.study.parent / "lake/report/report.html").read_text("utf-8"), "Characteristics")
    people = paper.features.join(pd.concat([paper.training, paper.test])[["follow_up", "event"]])
    people = people.sort_values("visit").drop_duplicates("person_id")
    tested = people["person_id"].isin(paper.test["person_id"])
    groups = {"All": people, "Training": people[~tested], "Test": people[tested]}
    groups |= dict(list(people.groupby("centre"))) if people["centre"].nunique() > 1 else {}
    assert set(table) == set(groups)
    name = table.index[table.index.str.endswith(": events")].item().removesuffix(": events")
    for column, own in groups.items():
        figures = table[column].map(
            lambda text: [float(n.replace(",", "")) for n in re.findall(r"\d[\d,.]*", text)]
        )
        assert figures["People"] == [len(own)]
        assert figures["age, median (quartiles)"] == pytest.approx(
            own["age"].quantile([0.5, 0.25, 0.75]).tolist(), abs=0.051
        )
        for sex, count in own["sex"].value_counts().items():
            assert figures[f"sex: {sex}"] == pytest.approx([count, 100 * count / len(own)], abs=0.5)
        assert figures[f"{name}: events"][0] == own["event"].sum()
        followed = KaplanMeierFitter().fit(own["follow_up"], ~own["event"].astype(bool)).median_survival_time_
        assert figures[f"{name}: median follow-up, days"] == [float(f"{followed:.2g}")] * bool(
            np.isfinite(followed)
        )


@of(COX)
def test_the_report_and_mlflow_have_the_rest_of_the_paper(paper):
    report = paper.study.parent / "lake/report"
    text, page = assert_sound(report / "report.html"), (report / "report.html").read_text("utf-8")
    for figure in ("nested-model-curves", "nested-over-time", "nested-kaplan-meier-test", "flow"):
        assert (report / f"figures/{paper.experiment}-{figure}.svg").exists()
    for words in (
        "The model in full",
        "Baseline survival",
        "formed a test set",
        "Vickers",
        "CLEAR and TRIPOD+AI",
    ):
        assert words in page
    flow = pd.read_csv(report / f"figures/{paper.experiment}-flow.csv").set_index("step")["n_people"]
    assert flow[["Analysed", "Training set"]].tolist() == [
        len(paper.training) + len(paper.test),
        len(paper.training),
    ]
    if load_study(paper.study).image_sources:
        assert "New batches (centre CS) were harmonized from the test set's own unlabelled scans" in text
        assert "worst first" in assert_sound(report / "overlays.html")
    (run,) = [
        each.data
        for each in logged(paper.study)[2]
        if (each.data.params["experiment"], each.data.tags["standing"]) == (paper.experiment, "recommended")
    ]
    assert run.metrics["c_index_test"] == paper.scores["value"]["c_index_test"]
    assert run.metrics["n_models_scored_test"] == paper.view("test_sets")["n_models_scored"].item() >= 3


def test_other_images_and_outcomes_in_the_test_set_change_nothing_that_was_learned(
    studies, data, run_study, tmp_path
):
    before = open_lake(studies("lgg"))
    copy = shutil.copytree(data / "tcga-lgg", tmp_path / "tcga-lgg", copy_function=shutil.copyfile)
    for file in copy.glob("images/CS/*/FLAIR.nii.gz"):
        sitk.WriteImage(sitk.Cast(sitk.ReadImage(file), sitk.sitkFloat32) ** 1.5, file)
        os.utime(file, (1e9, 1e9))
    sheet = pd.read_csv(copy / "clinical.csv")
    tested = sheet["centre"] == "CS"
    sheet.loc[tested, ["idh", "months", "status"]] = sheet.loc[
        tested, ["idh", "months", "status"]
    ].to_numpy()[::-1]
    sheet.to_csv(copy / "clinical.csv", index=False)
    os.utime(copy / "clinical.csv", (1e9, 1e9))
    (study := tmp_path / "study.yaml").write_text(
        studies("lgg").read_text("utf-8").replace(str(data), str(tmp_path)), "utf-8"
    )
    after = run_study(study, spark=False).lake
    learned = ["models", "ranking", "coefficients", "baseline_survival", "out_of_fold", "batch_effects"]
    assert_same_views(before, after, learned)
    landmarks = "FROM current_fits WHERE stage <> 'models' ORDER BY ALL"
    assert before.rows(landmarks) == after.rows(landmarks) and "extract" in set(after.sql(landmarks)["stage"])
    scores = [
        lake.sql("FROM test_predictions ORDER BY experiment, scan_id")["score"] for lake in (before, after)
    ]
    assert (scores[0] != scores[1]).all()


@of(["lgg/survival"])
def test_the_logged_model_is_served_from_an_environment_built_from_its_own_files(paper, data, tmp_path):
    client, (parent, *_), _ = logged(paper.study)
    (model,) = client.search_logged_models([parent.info.experiment_id], "name LIKE 'survival%'")
    folder = shutil.copytree(url2pathname(urlsplit(model.artifact_location).path), tmp_path / "model")
    programs, port = tmp_path / "venv/bin", loopback.free_port()
    clean = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    clean["PATH"] = f"{programs}{os.pathsep}{os.defpath}"
    subprocess.run([sys.executable, "-m", "venv", programs.parent], check=True, env=clean)
    subprocess.run(
        [programs / "pip", "install", "-q", "--no-compile", "-r", folder / "requirements.txt"],
        check=True,
        env=clean,
    )
    rows = paper.features.loc[paper.training.index[:5]]
    files = data / "tcga-lgg/images" / rows["centre"].iloc[0] / rows["subject"].iloc[0]
    patient = rows.iloc[0][["centre", "age"]].to_dict()
    patient |= {"image": str(files / "FLAIR.nii.gz"), "mask": str(files / "mask.nii.gz")}
    command = [
        programs / "mlflow",
        "models",
        "serve",
        "-m",
        folder,
        "--env-manager",
        "local",
        "--port",
        str(port),
    ]
    with subprocess.Popen(command, env=clean, cwd=tmp_path, start_new_session=True) as server:
        try:
            found = [
                served(server, port, each)
                for each in (rows[[*rows.attrs["features"], "centre", "age"]].to_dict("records"), [patient])
            ]
        finally:
            os.killpg(server.pid, signal.SIGTERM)
    radlake("predict", paper.study, expect=3)  # The test site is not enrolled in the stored model.
    stored = paper.lake.sql("FROM predictions WHERE experiment = 'survival'").set_index("subject")["risk"]
    assert_close(found[0], stored[rows["subject"]])
    assert_close(found[1], found[0][:1])


def served(server, port, records):
    """Ask for risks, as soon as the server listens."""
    body, headers = json.dumps({"dataframe_records": records}).encode(), {"Content-Type": "application/json"}
    while server.poll() is None:
        with suppress(ConnectionRefusedError), closing(HTTPConnection("127.0.0.1", port)) as connection:
            connection.request("POST", "/invocations", body, headers)
            answer = json.load(connection.getresponse())
            assert "predictions" in answer, answer
            return [row["risk"] for row in answer["predictions"]]
        time.sleep(1)
    raise AssertionError("the server ended")
