"""Curved effects of protected covariates."""

import numpy as np
import pandas as pd
import patsy
import pytest

from radlake.errors import Refusal
from radlake.harmonize.design import Term
from radlake.harmonize.fitted import Fitted
from tests.harmonize.cohorts import fit, synthetic


@pytest.mark.parametrize(("size", "knots"), [(20, 3), (60, 4), (200, 5), (600, 7)])
def test_the_columns_span_patsys_natural_spline_and_go_straight_beyond_it(size, knots):
    age = pd.Series(np.random.default_rng(0).gamma(4, 10, size), name="age")
    term, grid = Term.fit(age, smooth=True), pd.Series(np.linspace(-50, 300, 500))
    low, *inner, high = term.knots
    reference = patsy.cr(grid, knots=inner, lower_bound=low, upper_bound=high).to_numpy()
    ours = np.column_stack([np.ones(500), term.encode(grid)])
    assert ours.shape == reference.shape == (500, knots)
    np.testing.assert_allclose(ours @ np.linalg.lstsq(ours, reference, rcond=None)[0], reference, atol=1e-7)
    np.testing.assert_allclose(term.encode(age).mean(axis=0), 0, atol=1e-12)
    assert (term.encode(pd.Series([np.nan, np.inf])) == 0).all()


@pytest.mark.parametrize("label", ["combat", "shrinkage"])
def test_a_curved_effect_is_recovered_from_sites_of_different_ages(label):
    rng = np.random.default_rng(0)
    site = np.arange(900) % 3
    covariates = pd.DataFrame({"site": site, "age": rng.uniform(10, 50, 900) + 20 * site})
    curve = np.cos((covariates["age"].to_numpy() - 45) / 15)
    features = pd.DataFrame(curve[:, None] + rng.normal(size=(900, 20)) + rng.normal(0, 0.5, (3, 20))[site])

    def agreement(**smooth):
        fitted = Fitted.from_json(
            fit(label, features[:600], covariates, batch="site", protect="age", **smooth).to_json()
        )
        return np.corrcoef(fitted.apply(features[600:], covariates).mean(axis=1), curve[600:])[0, 1]

    best = curve.std() / np.sqrt(curve.var() + 1 / 20)
    assert agreement(smooth="age") > best - 0.02
    assert agreement() < best - 0.1


def test_a_category_cannot_be_smooth_and_a_number_with_two_values_stays_a_line():
    features, covariates, _ = synthetic()
    with pytest.raises(Refusal, match="sex is listed under `smooth` but is not a number"):
        fit("combat", features, covariates, batch="b0", protect="sex", smooth="sex")
    assert Term.fit(covariates["disease"], smooth=True) == Term.fit(covariates["disease"])
