"""The batch-effect tests and associations against SciPy."""

import numpy as np
import pandas as pd
import pytest
from lifelines.statistics import multivariate_logrank_test
from scipy import stats

from radlake.harmonize.associations import associate, logrank
from radlake.harmonize.effects import AndersonDarling, affected, residual_ranks, unaffected_features
from tests.harmonize.cohorts import synthetic


def scipy_affected(values, batch):
    known = values.notna() & batch.notna()
    samples = [group.to_numpy() for _, group in values[known].groupby(batch)]
    return stats.anderson_ksamp(samples, variant="midrank").pvalue < 0.05


@pytest.mark.filterwarnings("ignore:p-value (capped|floored)")
@pytest.mark.parametrize(("rows", "levels", "shift"), [(12, 2, 0.8), (60, 3, 0.3), (150, 14, 0.2)])
def test_affected_equals_scipy_with_ties_and_missing_cells(rows, levels, shift):
    features, covariates, _ = synthetic(rows=rows, features=150, levels=(levels,), shift=shift, skewed=True)
    features.iloc[:, ::4] = (2 * features.iloc[:, ::4]).round()
    features.iloc[:3, ::7] = np.nan
    batch = covariates["b0"].mask(np.arange(rows) == 5)
    expected = features.apply(scipy_affected, batch=batch)
    assert 0.1 < expected.mean() < 0.9
    pd.testing.assert_series_equal(affected(features, batch[::-1]), expected)


def test_nothing_is_affected_without_variation():
    features, covariates, _ = synthetic(shift=3)
    found = affected(features.assign(f0=1.0, f1=np.nan), covariates["b0"])
    assert found[:3].tolist() == [False, False, True]
    assert not affected(features, pd.Series("A", features.index)).any()


def test_drop_keeps_the_features_that_no_variable_affects():
    covariates = pd.DataFrame({"a": list("xy") * 20, "b": list("uuvv") * 10})
    clean = np.repeat(np.arange(10.0), 4)
    features = pd.DataFrame(
        {
            "by_a": clean + 9 * (covariates["a"] == "x"),
            "by_b": clean + 9 * (covariates["b"] == "u"),
            "clean": clean,
        }
    )
    assert unaffected_features(features, covariates, ["a", "b"]) == ["clean"]
    assert unaffected_features(features, covariates, ["a"]) == ["by_b", "clean"]


@pytest.mark.parametrize("n_groups", [2, 5])
def test_the_log_rank_test_equals_lifelines(n_groups):
    rng = np.random.default_rng(0)
    groups, event = rng.integers(n_groups, size=90), rng.random(90) < 0.7
    time = np.ceil(rng.exponential(10 + 2 * groups))
    found, expected = logrank(groups, time, event), multivariate_logrank_test(time, groups, event)
    assert (found.statistic, found.p_value) == pytest.approx((expected.test_statistic, expected.p_value))
    assert logrank(groups, time, event & False) is None
    assert logrank(groups * 0, time, event) is None
    assert logrank([], [], []) is None


def test_associations_equal_scipy():
    _, table, _ = synthetic()
    table.loc[table.index[:4], "age"] = np.nan
    known = table.dropna()
    expected = {
        ("b0", "sex"): stats.chi2_contingency(pd.crosstab(table["b0"], table["sex"])),
        ("b1", "disease"): stats.chi2_contingency(pd.crosstab(table["b1"], table["disease"])),
        ("b1", "age"): stats.pointbiserialr(known["b1"] == "B", known["age"]),
        ("b0", "age"): stats.f_oneway(*(ages for _, ages in known["age"].groupby(known["b0"]))),
    }
    for (variable, other), result in expected.items():
        found = associate(table[variable], table[other])
        assert (found.statistic, found.p_value) == pytest.approx((result.statistic, result.pvalue))
        assert not found.redundant
    assert associate(table["b0"], table["b0"].replace("C", "A")).redundant
    assert associate(table["b0"], pd.Series("same", table.index)) is None


def test_residual_ranks_are_those_of_scipy_and_least_squares():
    rng = np.random.default_rng(0)
    age = rng.normal(size=(40, 1))
    values = np.exp(age + rng.normal(size=(40, 3)))
    ranks, design = stats.rankdata(values, axis=0) / 40, np.vander(age[:, 0], 2)
    found = residual_ranks(np.column_stack([values, np.ones(40)]), age, seed=0)
    np.testing.assert_allclose(found[:, :3], ranks - design @ np.linalg.lstsq(design, ranks, rcond=None)[0])
    assert np.isnan(found[:, 3]).all()


@pytest.mark.parametrize("tied", [False, True])
def test_case_mix_that_is_protected_counts_as_no_batch_effect(tied):
    rng, site = np.random.default_rng(0), np.arange(90) % 3
    age = rng.normal(size=(90, 1)) + site[:, None]
    values = 0.5 * age + rng.normal(size=(90, 500))
    values = (values > 1) * 1.0 if tied else values
    values[rng.random(values.shape) < 0.02] = np.nan
    tests = AndersonDarling([site])
    assert tests.affected(values).mean() > 0.3
    assert tests.affected(residual_ranks(values, age, seed=0)).mean() < 0.07
