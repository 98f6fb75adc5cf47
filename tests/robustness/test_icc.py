"""ICCs against statsmodels' analysis of variance, a published example and planted variance components."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.formula.api import ols
from statsmodels.stats.anova import anova_lm

from radlake.extract.summaries import summary
from radlake.robustness.icc import one_way, two_way

# Shrout and Fleiss (1979), Psychological Bulletin 86:420, table 2: six targets and four judges.
JUDGED = np.array(
    [[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]], float
)


def unordered(values, centres):
    known, counts = np.ma.masked_invalid(values), np.isfinite(values[:, :, 0]).sum(axis=1)
    return one_way(
        known.mean(axis=1).filled(np.nan), known.std(axis=1, ddof=1).filled(np.nan), counts, centres
    )


def figures(found, feature=0):
    return [found.icc[feature], found.ci_low[feature], found.ci_high[feature]]


def planted(n, k, n_features, *, person=1.0, rater=0.0, error=1.0, n_centres=3):
    """Draw values with these variances, at centres that differ far more than their people."""
    rng, centres = np.random.default_rng(0), np.arange(n) % n_centres
    parts = (person, (n, 1, n_features)), (rater, (1, k, n_features)), (error, (n, k, n_features))
    return 10.0 * centres[:, None, None] + sum(v**0.5 * rng.normal(size=shape) for v, shape in parts), centres


def squares(values, centres, terms):
    rows = [(centres[i], i, j, value) for (i, j), value in np.ndenumerate(values)]
    table = pd.DataFrame(rows, columns=["centre", "person", "rater", "y"])
    fits = [ols("y ~ " + " + ".join(f"C({term})" for term in own), table).fit() for own in terms]
    steps = anova_lm(*fits)
    return (steps["ss_diff"] / steps["df_diff"]).tolist()[1:], steps["df_diff"].tolist()[1:], fits[-1]


def test_the_published_example():
    values, centres = JUDGED[:, :, None], np.zeros(6)
    assert figures(unordered(values, centres)) == pytest.approx([0.17, -0.13, 0.72], abs=0.005)
    assert figures(two_way(values, centres)) == pytest.approx([0.29, 0.019, 0.76], abs=0.002)


def test_one_way_is_a_nested_analysis_of_variance():
    values, centres = planted(20, 6, 1)
    (between,), (df,), fit = squares(values[:, :, 0], centres, [["centre"], ["person"]])
    f, tails = between / fit.mse_resid, stats.f.ppf(0.975, [df, fit.df_resid], [fit.df_resid, df])
    expected = [(each - 1) / (each + 5) for each in (f, f / tails[0], f * tails[1])]
    assert figures(unordered(values, centres)) == pytest.approx(expected)


def test_two_way_is_a_crossed_analysis_of_variance():
    (values, centres), n, k = planted(20, 3, 1, rater=0.5), 20, 3
    terms = [["centre"], ["person"], ["person", "rater"]]
    (rows, columns), (df, _), fit = squares(values[:, :, 0], centres, terms)
    error = fit.mse_resid
    icc = (rows - error) / (rows + (k - 1) * error + k * (columns - error) / n)
    a, b = k * icc / (n * (1 - icc)), 1 + k * icc * (n - 1) / (n * (1 - icc))
    v = (a * columns + b * error) ** 2 / ((a * columns) ** 2 / (k - 1) + (b * error) ** 2 / fit.df_resid)
    f, g, rest = *stats.f.ppf(0.975, [df, v], [v, df]), k * columns + (k * n - k - n) * error
    low, high = n * (rows - f * error) / (f * rest + n * rows), n * (g * rows - error) / (rest + n * g * rows)
    assert figures(two_way(values, centres)) == pytest.approx([icc, low, high])


@pytest.mark.parametrize("truth", [0.0, 0.5, 0.75, 0.95])
def test_planted_components_are_recovered_and_covered_whatever_the_centres(truth):
    values, centres = planted(60, 10, 2_000, person=truth, error=1 - truth)
    values[::3, 4:] = np.nan  # As when perturbations are skipped.
    rated, _ = planted(60, 3, 2_000, person=truth, rater=0.1 * (1 - truth), error=0.9 * (1 - truth))
    for found in (unordered(values, centres), two_way(rated, centres)):
        assert found.icc.mean() == pytest.approx(truth, abs=0.012)
        assert 0.93 < ((found.ci_low <= truth) & (truth <= found.ci_high)).mean() < 0.97


def test_repeats_that_are_dealt_to_other_people_agree_by_chance_alone():
    values, centres = planted(60, 2, 500, error=0.01, n_centres=1)
    assert two_way(values, centres).ci_low.min() > 0.9
    values[:, 1] = np.roll(values[:, 1], 1, axis=0)
    assert abs(two_way(values, centres).icc.mean()) < 0.03


@pytest.mark.parametrize("icc", [unordered, two_way])
def test_what_cannot_be_measured_has_a_reason_and_disturbs_nothing_else(icc):
    values, centres = planted(12, 3, 5)
    values[:, :, 1], values[5:, :, 2] = 0.1 + centres[:, None], np.nan
    values[:, :, 3], values[0, :, 4] = values[:, :1, 3], np.nan
    found = icc(values, centres)
    assert "constant" in found.reason[1] and "too few people" in found.reason[2]
    assert np.isnan(figures(found, 1) + figures(found, 2)).all()
    assert figures(found, 3) == pytest.approx([1, 1, 1])
    assert figures(found, 4) == pytest.approx(figures(icc(values[1:, :, 4:], centres[1:])))
    assert found.n_people.tolist() == [12, 12, 5, 12, 11]
    assert "too few people" in icc(values[:0], centres[:0]).reason[0]


def test_rounding_the_summaries_moves_no_icc_visibly():
    values, centres = planted(30, 20, 200)
    values = 1 + values * np.logspace(-7, 7, 200)
    means, sds = np.array([summary(each) for each in values]).swapaxes(0, 1)
    found = one_way(means, sds, np.full(30, 20), centres)
    np.testing.assert_allclose(found.icc, unordered(values, centres).icc, atol=1e-4)
