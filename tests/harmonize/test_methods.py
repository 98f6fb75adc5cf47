"""What every method promises, and how awkward batches and features are treated."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from radlake.errors import Refusal
from radlake.harmonize.batches import prepare_batches
from radlake.harmonize.fitted import Fitted
from radlake.harmonize.options import Harmonization
from radlake.harmonize.registry import HARMONIZATIONS
from tests.harmonize.cohorts import fit, harmonized, synthetic

SETTINGS = {"batch": ["b0", "b1"], "protect": ["age", "sex"]}
LABELS = [
    label
    for label in Harmonization(methods=list(HARMONIZATIONS.built_in)[1:], **SETTINGS).labels()
    if not label.endswith("b1")
]


@pytest.fixture
def cohort():
    return synthetic(skewed=True)[:2]


@pytest.mark.parametrize("label", LABELS)
class TestEveryMethod:
    def test_a_row_scores_alone_as_in_any_group_and_from_json(self, cohort, label):
        features, covariates = cohort
        fitted = fit(label, features[:100], covariates, **SETTINGS)
        together, stored = fitted.apply(features, covariates), Fitted.from_json(fitted.to_json())
        assert together.notna().all(axis=None)
        assert_frame_equal(stored.apply(features, covariates), together, rtol=1e-12)
        for row in (3, 110):
            alone = stored.apply(features.iloc[[row], ::-1], covariates.iloc[[row]])
            assert_frame_equal(alone, together.iloc[[row], ::-1], rtol=1e-12)
        assert features.index[3] not in fitted.to_json()

    def test_the_order_of_rows_does_not_matter(self, cohort, label):
        features, covariates = cohort
        shuffled = harmonized(label, features.sample(frac=1, random_state=0), covariates, **SETTINGS)
        assert_frame_equal(
            shuffled.sort_index(), harmonized(label, features, covariates, **SETTINGS), atol=1e-7
        )

    def test_unusable_features_are_listed_and_disturb_no_other(self, cohort, label):
        features, covariates = cohort
        gap = features["f1"].mask(np.arange(120) > 1)
        awkward = pd.DataFrame({"zero": 0.0, "tenth": 0.1, "gap": gap, "spacing": covariates["b0"].map(ord)})
        table = pd.concat([awkward.astype(float), features], axis=1)
        fitted = fit(label, table, covariates, **SETTINGS)
        assert fitted.set_aside == {
            "zero": "constant",
            "tenth": "constant",
            "gap": "missing in 118 of 120 rows",
            "spacing": "constant within each b0",
        }
        expected = pd.concat(
            [table[awkward.columns], harmonized(label, features, covariates, **SETTINGS)], axis=1
        )
        assert_frame_equal(fitted.apply(table, covariates), expected)

    def test_a_feature_with_missing_cells_is_harmonized_from_the_others(self, label):
        features, covariates, _ = synthetic(rows=300, features=12, shift=0.3)
        features["f0"] += 3 * (covariates["b0"] == "A")
        holed = features.copy()
        holed.iloc[:, :6] = features.iloc[:, :6].mask(np.random.default_rng(0).random((300, 6)) < 0.2)
        fitted = fit(label, holed, covariates, **SETTINGS)
        found = Fitted.from_json(fitted.to_json()).apply(holed, covariates)
        assert not fitted.set_aside
        assert_frame_equal(found.isna(), holed.isna())
        assert found["f0"].groupby(covariates["b0"]).mean().std() < 0.15 * found["f0"].std()

    def test_a_missing_cell_of_a_new_row_stays_the_only_one(self, cohort, label):
        features, covariates = cohort
        holed = features[:30].mask(np.eye(30, dtype=bool))
        found = fit(label, features, covariates, **SETTINGS).apply(holed, covariates)
        assert_frame_equal(found.isna(), holed.isna())

    def test_enrolling_removes_a_new_centres_shift_and_moves_no_earlier_row(self, label):
        features, covariates, _ = synthetic(rows=400, levels=(4, 2), shift=0.3)
        new = covariates["b0"] == "A"
        features[new] = 1.3 * features[new] + 1.5
        fitted = fit(label, features[~new], covariates, **SETTINGS)
        with pytest.raises(Refusal, match=r"b0 'A' is not in the fit, which knows B, C, D; enrol"):
            fitted.apply(features, covariates)
        with pytest.raises(Refusal, match=r"b0 'A' \(9\) has too few scans to enrol"):
            fitted.enrol(features[new][:9], covariates)
        enrolled = Fitted.from_json(fitted.enrol(features[new][:40], covariates).to_json())
        earlier = enrolled.apply(features[~new], covariates)
        assert_frame_equal(earlier, fitted.apply(features[~new], covariates), rtol=1e-12)

        def shift(later, others):
            return ((later.mean() - others.mean()).abs() / others.std()).mean()

        later = features[new][40:]
        assert shift(enrolled.apply(later, covariates), earlier) < 0.25 * shift(later, features[~new])


def test_a_centre_and_its_new_scanner_are_enrolled_together():
    features, covariates, _ = synthetic(rows=300, levels=(3,))
    covariates["scanner"] = covariates["b0"] + covariates["sex"]
    new = covariates["b0"] == "C"
    features.loc[new & (covariates["sex"] == "f")] += 2
    fitted = fit("joint", features[~new], covariates, batch=["b0", "scanner"]).enrol(features, covariates)
    means = fitted.apply(features, covariates).groupby(covariates["scanner"]).mean()
    assert (means.max() - means.min()).mean() < 0.25


def test_one_training_centre_is_the_reference_for_enrolled_ones(cohort):
    features, covariates = cohort
    home = features[covariates["b0"] == "A"]
    fitted = fit("combat", home, covariates, batch="b0", empirical_bayes="none")
    enrolled = fitted.enrol(features.assign(f3=features["f3"].mask(covariates["b0"] == "B")), covariates)
    found = enrolled.apply(features, covariates)
    assert_frame_equal(found.loc[home.index], home)
    np.testing.assert_allclose(found[covariates["b0"] == "C"].mean(), home.mean())
    assert found["f3"].isna().equals(covariates["b0"] == "B")


def test_a_missing_batch_is_refused_by_name_excluded_or_pooled(cohort):
    features, covariates = cohort
    covariates.loc[["s00004", "s00009", "s00011"], "b0"] = None
    with pytest.raises(Refusal, match=r"b0 is missing for s00004, s00009, s00011; .*on_missing_batch"):
        fit("combat", features, covariates, batch="b0")
    assert len(prepare_batches(Harmonization(batch="b0", on_missing_batch="exclude"), covariates)) == 117
    fitted = fit("combat", features, covariates, batch="b0", on_missing_batch="pool")
    assert fitted.batches[0].levels == ("A", "B", "C", "unknown")
    assert fitted.warnings() == [
        "b0 'unknown' has only 3 training rows; estimates from fewer than 10 are unreliable"
    ]


def test_a_tiny_batch_is_refused_by_name_unless_pooled(cohort):
    features, covariates = cohort
    covariates.iloc[:7, covariates.columns.get_loc("b0")] = list("XYYZZZZ")
    with pytest.raises(Refusal, match=r"b0 'X' \(1\), 'Y' \(2\) has fewer than 3 training rows"):
        fit("combat", features, covariates, batch="b0")
    merged = covariates.replace({"b0": dict.fromkeys("XYZ", "other")})
    expected = harmonized("combat", features, merged, batch="b0")
    settings = {"batch": "b0", "pool_below": 5}
    for table in (covariates, prepare_batches(Harmonization(**settings), covariates)):
        fitted = fit("combat", features, table, **settings)
        assert fitted.batches[0].pooled == ("X", "Y", "Z")
        assert_frame_equal(fitted.apply(features[:1], covariates), expected[:1])
        alone = prepare_batches(Harmonization(**settings), covariates[-1:])
        assert_frame_equal(fitted.apply(features[-1:], alone), expected[-1:])
        with pytest.raises(Refusal, match="'W' is not in the fit"):
            fitted.apply(features[:1], covariates.assign(b0="W"))


def test_a_pool_too_small_to_fit_takes_in_the_next_level():
    table = pd.DataFrame({"centre": ["lone"] + ["small"] * 6 + ["large"] * 9})
    found = prepare_batches(Harmonization(pool_below=5), table)["centre"]
    assert found.value_counts().to_dict() == {"large": 9, "other": 7}


def test_numbers_are_levels_but_a_continuous_setting_needs_groups(cohort):
    features, covariates = cohort
    fitted = fit("combat", features, covariates, batch="disease", reference_batch=1)
    as_floats = covariates.astype({"disease": float})
    assert_frame_equal(fitted.apply(features, as_floats), fitted.apply(features, covariates))
    with pytest.raises(Refusal, match=r"age is continuous \(120 values.*declare groups"):
        fit("combat", features, covariates, batch="age")


def test_a_confounded_covariate_is_refused_with_the_cross_tabulation(cohort):
    features, covariates = cohort
    covariates["grade"] = np.where(covariates["b0"] == "A", "high", "low")
    table = r"grade +high +low\s+b0\s+A +40 +0\s+B +0 +40"
    with pytest.raises(Refusal, match=rf"b0 cannot be told from that of the protected grade;.*\n{table}"):
        fit("opnested", features, covariates, batch=["b1", "b0"], protect=["age", "grade", "sex"])


def test_an_unseen_protected_level_gets_no_effect_and_is_counted(cohort):
    features, covariates = cohort
    fitted = fit("combat", features, covariates, batch="b0", protect=["sex", "age"])
    shares = covariates["sex"].value_counts(normalize=True)
    average = sum(
        share * fitted.apply(features[:2], covariates.assign(sex=sex, age=covariates["age"].mean()))
        for sex, share in shares.items()
    )
    unseen = covariates[:2].assign(sex="x", age=np.nan)
    assert_frame_equal(fitted.apply(features[:2], unseen), average)
    assert fitted.uncovered_rows(pd.concat([unseen, covariates])) == 2


def test_features_constant_in_one_batch_or_rows_without_values_do_no_harm(cohort):
    features, covariates = cohort
    features.loc[covariates["b0"] == "A", "f1"] = 0.3
    expected = harmonized("joint", features[1:], covariates, batch=["b0", "b1"], empirical_bayes="none")
    features.iloc[0] = np.nan
    fitted = fit("joint", features, covariates, batch=["b0", "b1"], empirical_bayes="none")
    assert_frame_equal(fitted.apply(features, covariates)[1:], expected)
    assert expected["f1"].abs().max() < 3 * features["f1"].max()
    set_aside = fit("combat", features, covariates, batch="b0", reference_batch="A").set_aside
    assert set_aside == {"f1": "constant in the reference batch"}


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda x, c: (x.assign(site="north"), c), "site is not numeric"),
        (lambda x, c: (x, c[1:]), "no row for s00000"),
        (lambda x, c: (x, pd.concat([c, c[:1]])), "list s00000 more than once"),
        (lambda x, c: (x, c.rename(columns={"b0": "B0"})), "no column 'b0'.*did you mean 'B0'"),
        (lambda x, c: (x * 0, c), r"no feature can be harmonized \(constant\)"),
        (lambda x, c: (x, c.replace("A", "E")), "reference batch 'A' is not a level of b0"),
    ],
)
def test_bad_tables_are_refused(cohort, spoil, message):
    with pytest.raises(Refusal, match=message):
        fit("combat", *spoil(*cohort), batch="b0", reference_batch="A")


def test_scoring_imports_neither_scikit_learn_nor_scipy_stats():
    code = (
        "import sys, radlake.harmonize.methods; print(sorted({'sklearn', 'scipy.stats'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
