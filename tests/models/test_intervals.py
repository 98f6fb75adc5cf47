"""The jackknife against DeLong's variance, and the share of a model that is due to its training people."""

import numpy as np
import pytest

from radlake.models.metrics import auc
from radlake.models.resampling import jackknife
from radlake.models.scoring import instability
from radlake.models.splits import cross_validation
from radlake.models.validation import Held, Validator
from tests.models.cohorts import make_cell, noise, survival


def fixed_score(risk, classes, groups):
    n = len(risk)
    cell = make_cell(risk[:, None], [0] * n, classes=classes)
    held = Held(np.arange(n), groups, risk[:, None], np.zeros(n, int))
    return jackknife(cell, auc(cell.subjects, held), n_scored=n)


def test_the_variance_of_a_fixed_models_auc_is_delongs():
    classes = np.arange(200) % 3 == 0
    risk = np.random.default_rng(0).normal(size=200) + classes
    wins = risk[classes, None] > risk[~classes]
    delong = wins.mean(axis=1).var(ddof=1) / classes.sum() + wins.mean(axis=0).var(ddof=1) / (~classes).sum()
    score = fixed_score(risk, classes, np.zeros(200, int))
    assert (score.value, score.error) == pytest.approx((wins.mean(), np.sqrt(delong)), rel=0.01)


def test_few_pairs_in_each_fold_give_the_variance_of_mann_and_whitneys_test():
    rng, rows = np.random.default_rng(0), np.arange(200)
    errors = [fixed_score(rng.normal(size=200), rows % 2, rows // 4).error for _ in range(10)]
    # Fifty groups of two against two. The jackknife alone would give 10% more.
    assert np.mean(errors) == pytest.approx(np.sqrt((2 + 2 + 1) / (12 * 2 * 2) / 50), rel=0.06)


def test_a_perfect_score_of_few_people_is_not_certain():
    classes = np.arange(8) % 2
    low, high = fixed_score(classes + 0.0, classes, np.zeros(8, int)).interval()
    assert (low < 0.6, high) == (True, 1)


@pytest.mark.parametrize(
    ("effect", "repeats", "bounds"), [(0, 4, (0.5, 1)), (2, 4, (0, 0.1)), (2, 1, (1, 1))]
)
def test_a_model_of_noise_depends_on_its_training_people_and_a_strong_one_hardly(effect, repeats, bounds):
    rng = np.random.default_rng(1)
    x = noise(rng, (200, 8))
    time, event = survival(rng, effect * x[:, 0])
    cell = make_cell(x, np.arange(200) % 2, time=time, classes=event, predictors={}, repeats=repeats)
    assert (
        bounds[0] <= instability(cell, Validator(cell).run(cross_validation(cell)).held("cox")) <= bounds[1]
    )
