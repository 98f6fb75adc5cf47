"""Ranking methods from paired resamples."""

import numpy as np
import pytest
from scipy import stats

from radlake.models.confounding import link_to_outcome
from radlake.models.ranking import Candidate, rank_methods
from radlake.models.resampling import Score
from tests.models.cohorts import make_cell

SHARED = np.random.default_rng(0).normal(0, 0.05, 2_000)
SHARED -= SHARED.mean()


def cell(normalization, value, *, spread=0.01, seed=1, **keys):
    """A score whose resamples vary much with the subjects, and by `spread` on their own."""
    noise = SHARED + np.random.default_rng(seed).normal(0, spread, len(SHARED))
    return Candidate(normalization, "none", Score(value, value + noise, value - noise), **keys)


def test_differences_are_paired_so_a_small_steady_gain_is_told_apart():
    clinical = cell("clinical", 0.66, seed=4).score
    winner, second, last = rank_methods(
        [cell("none", 0.6), cell("a", 0.65, seed=2), cell("b", 0.64, seed=3)], clinical=clinical
    )
    assert [row["normalization"] for row in (winner, second, last)] == ["a", "b", "none"]
    assert winner["ci_low"] < 0.6
    assert (winner["gain_ci_low"], winner["gain_ci_high"]) == pytest.approx(
        stats.norm.interval(0.95, 0.05, 0.01 * 2**0.5), abs=0.003
    )
    assert winner["gain_p"] < 0.01 < second["gain_p"] * 10
    assert (second["told_apart"], last["told_apart"]) == (False, True)
    assert winner["clinical_gain"] == pytest.approx(-0.01)


def test_the_correction_is_the_optimism_of_picking_among_equals():
    (winner, *_) = rank_methods([cell(f"n{seed}", 0.6, spread=0.02, seed=seed) for seed in range(1, 11)])
    expected_maximum_of_ten = 1.539
    assert winner["corrected_value"] == pytest.approx(0.6 - 0.02 * expected_maximum_of_ten, abs=0.003)
    assert rank_methods([cell("none", 0.6)])[0]["corrected_value"] == 0.6


def test_a_method_is_ranked_by_its_mean_over_discretizations():
    cells = [("a", 0.7, "16"), ("a", 0.5, "32"), ("b", 0.62, "16"), ("b", 0.64, "32")]
    winner, other = rank_methods(
        [cell(name, value, details={"discretization": bins}) for name, value, bins in cells]
    )
    assert (winner["normalization"], winner["discretization"], winner["value"]) == (
        "b",
        "32",
        pytest.approx(0.63),
    )
    assert other["value"] == pytest.approx(0.6)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_corrected_interval_holds_the_corrected_score(sign):
    (row,) = rank_methods([cell("a", 0.9), cell("a", 0.3)], sign=sign)
    assert row["corrected_ci_low"] <= row["corrected_value"] <= row["corrected_ci_high"]
    assert row["corrected_value"] == pytest.approx(0.6)


def test_doing_nothing_wins_a_tie_and_an_uninformative_score_never_wins():
    assert rank_methods([cell("a", 0.6), cell("none", 0.6)])[0]["normalization"] == "none"
    rows = rank_methods([cell("a", 0.05, informative=False), cell("b", 0.5), cell("none", 0.9)], sign=-1)
    assert [row["normalization"] for row in rows] == ["b", "none", "a"]


def rank(*cells, **keys):
    """Rank (name, score, centre signal) triples as the cells of an outcome."""
    candidates = [
        cell(name, value, seed=seed, signal=signal) for seed, (name, value, signal) in enumerate(cells)
    ]
    return rank_methods(candidates, chance=0.5, **keys)


@pytest.mark.parametrize(
    ("cells", "keys", "expected"),
    [
        ([("a", 0.75, 0.29), ("b", 0.75, 0.01)], {}, ("b", "outcome", "performance")),
        ([("a", 0.76, 0.60), ("b", 0.75, 0.06)], {}, ("b", "outcome", "balance")),
        ([("a", 0.85, 0.60), ("b", 0.75, 0.06)], {}, ("a", "outcome", "performance")),
        ([("a", 0.76, 0.60), ("b", 0.75, 0.06)], {"linked": True}, ("a", "outcome", "performance")),
        ([("a", 0.75, 0.60), ("b", 0.75, 0.06)], {"linked": True}, ("b", "outcome", "performance")),
        ([("a", 0.56, 0.30), ("b", 0.45, 0.10)], {}, ("b", "centre signal", "chance")),
        ([("a", 0.56, None), ("b", 0.45, None)], {}, ("a", "outcome", "performance")),
        ([("a", 0.76, None), ("b", 0.75, 0.1), ("c", 0.7, 0.6)], {}, ("b", "outcome", "balance")),
        ([("none", 0.5, 0.053), ("a", 0.52, 0.052)], {}, ("none", "centre signal", "chance")),
        ([("none", 0.75, 0.05), ("a", 0.75, 0.01)], {}, ("none", "outcome", "performance")),
    ],
)
def test_the_rule_weighs_the_score_against_centre_signal(cells, keys, expected):
    winner, *_ = rank(*cells, **keys)
    assert (winner["normalization"], winner["basis"], winner["reason"]) == expected
    assert winner["above_chance"] == (winner["value"] > 0.7)


def test_the_correction_replays_the_penalty_and_not_just_the_top_score():
    rivals = [(f"n{number}", 0.75, 0.9) for number in range(9)]
    assert rank(("a", 0.75, 0.05), *rivals)[0]["corrected_value"] == pytest.approx(0.75, abs=0.002)
    assert rank(("a", 0.75, 0.9), *rivals)[0]["corrected_value"] < 0.74


@pytest.mark.parametrize("scored", [True, False])
def test_ties_are_counted_by_the_flags_that_the_rows_carry(scored):
    winner, *others = rank(("a", 0.75, 0.1), ("b", 0.745, 0.12), ("c", 0.75, 0.9), scored=scored)
    assert [row["told_apart"] for row in others] == [False, True]
    assert (winner["n_tied"], winner["certainty"]) == (1, "tied")
    assert rank(("a", 0.75, 0.1), ("c", 0.75, 0.9), scored=scored)[0]["certainty"] == "clear"


def test_a_baseline_is_beaten_only_clearly():
    baselines = {"volume": cell("volume", 0.74, seed=8).score, "clinical": cell("age", 0.6, seed=9).score}
    (winner,) = rank(("a", 0.75, 0.1), **baselines)
    assert (winner["beats_volume"], winner["beats_clinical"], winner["volume_value"]) == (False, True, 0.74)


@pytest.mark.parametrize(
    ("shares", "linked", "inseparable"),
    [((0.5, 0.5), False, False), ((0.2, 0.8), True, False), ((0, 1), True, True), ((0.02, 1), True, True)],
)
def test_a_centre_may_predict_the_outcome_or_determine_it(shares, linked, inseparable):
    classes = np.concatenate([np.arange(50) < 50 * share for share in shares])
    link = link_to_outcome(make_cell(np.zeros((100, 1)), np.arange(100) // 50, classes=classes).subjects)
    assert (link.variable, link.inseparable) == ("centre" if linked else None, inseparable)
    expected = stats.chi2_contingency([[50 * share, 50 - 50 * share] for share in shares]).pvalue
    assert link.p_value == pytest.approx(expected)


def test_the_ranking_score_is_the_mean_of_four_signed_z_scores():
    table = np.array([[0.7, 0.2, 900, 400], [0.65, 0.25, 910, 390], [0.6, 0.22, 930, 420]])
    names = ("mse", "cox_aic", "poisson_aic")
    rows = rank_methods(
        [cell(f"n{i}", row[0], extras=dict(zip(names, row[1:], strict=True))) for i, row in enumerate(table)]
    )
    expected = (stats.zscore(table, ddof=1) * [1, -1, -1, -1]).mean(axis=1)
    assert [row["ranking_score"] for row in rows] == pytest.approx(expected)
