import numpy as np
import pandas as pd
import pytest
from lifelines import KaplanMeierFitter
from scipy import stats

from radlake.report.distributions import feature_densities, intensity_histograms, most_affected
from radlake.report.facts import where
from radlake.report.samples import histograms
from radlake.stages.cohort import cohort_table


def test_survival_curves_and_numbers_at_risk_match_lifelines(full, facts):
    people = cohort_table(full.study, full.lake)
    for risk, grade in (("high", "IV"), ("low", "II")):
        own, curve = (
            people[people["grade"] == grade],
            where(facts.survival, protocol="nested", risk_group=risk),
        )
        fit = KaplanMeierFitter().fit(own["days"], own["event"].astype(int))
        followed = curve.dropna(subset="survival")
        assert followed["survival"].to_numpy() == pytest.approx(fit.predict(followed["day"]).to_numpy())
        assert followed["day"].iloc[-2] < own["days"].max() and followed["n_at_risk"].iloc[-1] < 3
        assert list(curve["n_at_risk"]) == [(own["days"] >= day).sum() for day in curve["day"]]


def test_densities_match_scipy():
    values = pd.Series(np.random.default_rng(0).normal([0, 9] * 100, 5))
    levels = pd.Series(["a", "b"] * 100)
    curve = where(feature_densities(values, levels), level="b")
    scaled = (values - values.median()) / stats.iqr(values, scale="normal")
    expected = stats.gaussian_kde(scaled[levels == "b"])(curve["value_sd"])
    assert curve["density"].to_numpy() == pytest.approx(expected, abs=0.003)


def test_a_constant_feature_has_a_finite_density():
    assert np.isfinite(feature_densities(pd.Series([2.0] * 6), pd.Series(list("aaabbb")))["density"]).all()


def test_the_most_affected_features_are_kruskal_and_wallis_one_per_family():
    rng, levels = np.random.default_rng(1), pd.Series(np.arange(90) % 3)
    shifts = {"x_glcm_A": 3, "x_glcm_B": 2, "x_firstorder_A": 0.1, "x_glrlm_A": 1}
    features = pd.DataFrame({name: rng.normal(levels * shift) for name, shift in shifts.items()})
    order = sorted(
        features, key=lambda name: -stats.kruskal(*(own for _, own in features[name].groupby(levels)))[0]
    )
    features["x_gldm_Constant"] = 1.0
    assert most_affected(features, levels, count=2) == [order[0], order[2]]


def test_histograms_recover_the_mixture_of_the_scans_distributions():
    normal = stats.norm.ppf(np.linspace(1e-4, 1 - 1e-4, 101))
    curves = intensity_histograms(
        np.array([normal, normal + 3, 2 * normal]), np.array(["a", "a", "b"], object)
    )
    first, second = where(curves, level="a"), where(curves, level="b")
    mixture = (stats.norm.pdf(first["intensity"]) + stats.norm.pdf(first["intensity"], 3)) / 2
    assert first["density"].to_numpy() == pytest.approx(mixture, abs=0.015)
    assert second["density"].to_numpy() == pytest.approx(stats.norm.pdf(second["intensity"], 0, 2), abs=0.015)


def test_a_level_of_two_people_gets_no_curve(full):
    cohort = cohort_table(full.study, full.lake)
    levels = pd.DataFrame({"centre": ["pair"] * 2 + ["trio"] * 3 + ["rest"] * 25}, cohort.index)
    assert set(
        histograms(full.study, full.lake, cohort, levels, lambda _name, _key, make: make())["level"]
    ) == {"trio", "rest"}
