"""Robust shares as evidence in the recommendation, and their breakdown by family and filter."""

import pandas as pd
import pytest

from radlake.models.ranking import rank_methods
from radlake.report.robustness import GROUP, shares
from tests.models.test_ranking import cell


@pytest.mark.parametrize(
    ("scores", "signals", "expected"),
    [
        ((0.50, 0.48), (0.3, 0.3), ("steady", "robustness", True)),
        ((0.50, 0.48), (None, None), ("steady", "robustness", True)),
        ((0.50, 0.48), (0.1, 0.9), ("shaky", "centre signal", False)),
        ((0.76, 0.75), (0.3, 0.3), ("steady", "outcome", True)),
        ((0.85, 0.75), (0.3, 0.3), ("shaky", "outcome", False)),
    ],
)
def test_robustness_decides_only_where_outcome_and_centre_signal_cannot(scores, signals, expected):
    own = zip(("shaky", "steady"), scores, signals, (0.4, 0.7), (1, 2), strict=True)
    candidates = [
        cell(name, score, signal=signal, robust=share, seed=n) for name, score, signal, share, n in own
    ]
    winner, _ = rank_methods(candidates, chance=0.5)
    assert (winner["normalization"], winner["basis"], winner["by_robustness"]) == expected


def test_shares_by_family_and_filter_read_both_conventions_names():
    robust = {
        "original_shape_Sphericity": 1,
        "wavelet-LLH_glcm_Contrast": 0,
        "wavelet-HHH_firstorder_Mean": 1,
        "log-sigma-2-0-mm-3D_glcm_Idm": 0.5,
        "cm_contrast_3D_avg": 1,
        "mean_stat_mean": 0,
    }
    rows = pd.DataFrame({"feature": robust.keys(), "robust": robust.values(), "n_people": 9})
    found = shares(rows.assign(**dict.fromkeys(GROUP, "x"))).set_index(["by", "level"])["share"]
    assert found["family"].to_dict() == {"firstorder": 0.5, "glcm": 0.5, "shape": 1}
    assert found["filter"].to_dict() == {"log": 0.5, "mean": 0, "original": 1, "wavelet": 0.5}
    assert found["all", "all"] == pytest.approx(3.5 / 6)
