"""Whether a model holds at held-out centres."""

from dataclasses import replace

import numpy as np
import pytest
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.metrics import concordance_index_censored
from sksurv.util import Surv

from radlake.evaluate.recommendation import new_centre_verdict
from radlake.models.new_centre import HeldOutCentres
from radlake.models.rows import CentreRow, NewCentreRow
from radlake.models.validation import Validator
from tests.models.cohorts import make_cell, noise, only, survival


def cohort(sizes, *, blind=None, shift=0.0, seed=0):
    """At the centre `blind` the features say nothing; the last centre's features are shifted."""
    rng, centres = np.random.default_rng(seed), np.repeat(range(len(sizes)), sizes)
    cause = rng.normal(size=len(centres))
    seen = np.where(centres == blind, rng.normal(size=len(centres)), cause) + shift * (centres == centres[-1])
    return noise(rng, (len(centres), 4)) + seen[:, None], centres, *survival(rng, 1.2 * cause)


def held_out(x, centres, time, event, **keys):
    cell = make_cell(x, centres, time=time, classes=event, predictors={}, **keys)
    rows = list(HeldOutCentres(Validator(cell)).rows())
    return {row.centre: row for row in only(rows, CentreRow)}, *only(rows, NewCentreRow)


def test_a_centres_score_and_events_equal_those_from_scikit_survival():
    x, centres, time, event = cohort([80, 80, 60], shift=1.5)
    by_centre, found = held_out(x, centres, time, event)
    known, new = centres < 2, centres == 2
    model = CoxPHSurvivalAnalysis().fit(x[known], Surv.from_arrays(event, time)[known])
    assert by_centre["c2"].value == pytest.approx(
        concordance_index_censored(event[new], time[new], model.predict(x[new]))[0]
    )
    curves, last = model.predict_cumulative_hazard_function(x[new]), time[known].max()
    expected = sum(
        curve(min(t, last)) * (t >= curve.x[0]) for curve, t in zip(curves, time[new], strict=True)
    )
    observed = (event & (time <= last))[new].sum()
    assert found.calibration_centre == "c2"
    assert found.calibration_ratio == pytest.approx((observed + 0.5) / (expected + 0.5), rel=1e-4)
    assert found.calibration_ci_high < 0.6


def test_harmonization_mends_the_calibration_of_a_shifted_centre():
    _, found = held_out(*cohort([80, 80, 60], shift=1.5), harmonization="combat")
    assert found.calibration_ci_low < 1 < found.calibration_ci_high


def test_the_score_that_a_centre_is_compared_with_owes_nothing_to_it():
    x, centres, time, event = cohort([40, 40, 40])
    before, _ = held_out(x, centres, time, event)
    after, _ = held_out(np.where(centres[:, None] == 2, -x, x), centres, time, event)
    assert after["c2"].validation_value == before["c2"].validation_value
    assert after["c0"].validation_value < before["c0"].validation_value


@pytest.mark.parametrize(
    ("sizes", "blind", "verdict"),
    [
        ([400] * 3, None, "holds"),
        ([200, 200, 100], 2, "drops"),
        ([25] * 3, None, "unclear"),
        ([30] * 3, 2, "unclear"),
    ],
)
def test_the_verdict_follows_what_was_planted(sizes, blind, verdict):
    _, found = held_out(*cohort(sizes, blind=blind))
    assert new_centre_verdict(found, above_chance=True)[0] == verdict
    assert blind is None or found.worst_centre == f"c{blind}"
    assert new_centre_verdict(found, above_chance=False)[0] == "unclear"
    wide = replace(found, new_centre_drop_ci_high=0.051)
    assert new_centre_verdict(wide, above_chance=True)[0] != "holds"


def test_a_centre_too_small_to_enrol_is_not_scored():
    by_centre, found = held_out(*cohort([60, 60, 3]), harmonization="shrinkage")
    assert (by_centre["c2"].value, found.n_new_centres) == (None, 2)
    assert "3 people were not scored" in by_centre["c2"].note


@pytest.mark.parametrize("harmonization", ["combat", "shrinkage"])
def test_a_centre_of_five_is_scored_with_a_wide_interval(harmonization):
    by_centre, found = held_out(*cohort([60, 60, 5]), harmonization=harmonization)
    assert (by_centre["c2"].n_subjects, by_centre["c2"].note, found.n_new_centres) == (5, None, 3)
    assert by_centre["c2"].ci_high - by_centre["c2"].ci_low > 0.5
