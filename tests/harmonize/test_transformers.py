"""The public transformers, alone and in a Pipeline under cross-validation."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold, LeaveOneGroupOut, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import radlake
from radlake.harmonize import ComBat, CovBat, JointComBat, OPNestedComBat, QuantileComBat
from tests.harmonize.cohorts import fit, harmonized, synthetic

BOTH = ["b0", "b1"]
TRANSFORMERS = {
    "shrinkage": radlake.ShrinkageComBat(batch=BOTH, protect=["age"]),
    "combat": radlake.ComBat(batch="b0", protect=["age"]),
    "covbat": CovBat("b0", "age"),
    "quantile+combat": QuantileComBat("b0", "age"),
    "opnested": radlake.OPNestedComBat(batch=BOTH, protect=["age"]),
    "opnested+gmm": OPNestedComBat(BOTH, "age", gmm="batch"),
    "opnested-gmm": OPNestedComBat(BOTH, "age", gmm="protect"),
    "scores+joint": JointComBat(BOTH, "age", normal_scores=True),
}


@pytest.mark.parametrize("label", TRANSFORMERS)
def test_cross_validation_refits_the_method_in_each_fold(label):
    features, covariates, _ = synthetic(features=10, planted=1)
    step = clone(TRANSFORMERS[label]).set_params(covariates=covariates[::-1])
    pipeline, target = make_pipeline(step, LogisticRegression()), covariates["disease"]
    found = cross_val_predict(pipeline, features, target, cv=KFold(3), method="decision_function")
    table = fit(label, features[40:], covariates, batch=step.batch, protect="age").apply(features, covariates)
    expected = LogisticRegression().fit(table[40:], target[40:]).decision_function(table[:40])
    np.testing.assert_allclose(found[:40], expected)


def test_fit_transform_returns_the_inputs_rows_and_columns():
    features, covariates, _ = synthetic()
    features = features.assign(count=7).sample(frac=1, random_state=0)
    combat = ComBat(batch="b0", protect=["age", "disease"], categorical="disease")
    found = combat.fit_transform(features, covariates=covariates)
    coded = covariates.astype({"disease": str})
    assert_frame_equal(found, harmonized("combat", features, coded, batch="b0", protect=["age", "disease"]))
    assert (found["count"] == 7).all()
    assert combat.fitted_.set_aside == {"count": "constant"}
    assert list(combat.get_feature_names_out()) == list(features.columns)
    assert_frame_equal(combat.transform(features[:1], covariates=covariates), found[:1])


def test_options_can_be_searched_and_covariates_passed_to_a_pipelines_fit():
    features, covariates, _ = synthetic(features=10, shift=2, planted=1.5)
    pipeline = make_pipeline(ComBat("b0"), StandardScaler(), LogisticRegression())
    pipeline.fit(features[:90], covariates["disease"][:90], combat__covariates=covariates)
    assert pipeline.predict(features[90:]).shape == (30,)
    pipeline.set_params(combat__covariates=covariates)
    search = GridSearchCV(pipeline, {"combat__mean_only": [True, False]}, cv=3, scoring="neg_log_loss")
    assert len(set(search.fit(features, covariates["disease"]).cv_results_["mean_test_score"])) == 2


def test_small_batches_warn_and_new_ones_can_be_enrolled():
    features, covariates, _ = synthetic()
    known = features[covariates["b0"] != "C"]
    with pytest.warns(UserWarning, match=r"b0 '[AB]' has only \d training rows"):
        ComBat("b0").fit(known[:14], covariates=covariates)
    combat = ComBat("b0", empirical_bayes="none").fit(known, covariates=covariates).enrol(features)
    means = combat.transform(features).groupby(covariates["b0"]).mean()
    np.testing.assert_allclose(means.loc["C"], means.loc["A"])


def test_misuse_is_explained():
    features, covariates, _ = synthetic()
    with pytest.raises(NotFittedError):
        ComBat("b0").transform(features, covariates=covariates)
    cases = [
        (ComBat("b0"), features, "pass a DataFrame as covariates="),
        (ComBat("b0", covariates=covariates), features.to_numpy(), "needs a DataFrame"),
        (ComBat(BOTH, covariates=covariates), features, "takes one batch variable"),
        (ComBat("b0", "b0", covariates=covariates), features, "listed twice"),
        (OPNestedComBat(BOTH, gmm="yes", covariates=covariates), features, "use None, 'batch' or 'protect'"),
        (ComBat("b0", covariates=covariates), pd.concat([features] * 2, axis=1), "more than once"),
    ]
    for transformer, table, message in cases:
        with pytest.raises(radlake.Refusal, match=message):
            transformer.fit(table)


def test_new_patients_never_inherit_the_batches_of_rows_with_the_same_numbers():
    features, covariates = (table.reset_index(drop=True) for table in synthetic()[:2])
    new, own = (table.reset_index(drop=True) for table in synthetic(1, rows=12)[:2])
    combat = ComBat("b0", covariates=covariates).fit(features[5:])
    with pytest.raises(
        radlake.Refusal, match=r"rows labelled 5, 6, .* are not the training rows.*covariates="
    ):
        combat.transform(new)
    with pytest.raises(radlake.Refusal, match="numbered from 0"):
        combat.transform(new[:1])
    assert_frame_equal(combat.transform(new, covariates=own), combat.fitted_.apply(new, own))
    for known in (features, features.iloc[[0, 1]], features.assign(f0=features["f0"].to_numpy()[::-1])):
        assert_frame_equal(combat.transform(known), combat.fitted_.apply(known, covariates))


def test_covariates_can_be_columns_of_x_or_routed_metadata():
    features, covariates, _ = synthetic(features=10, planted=1)
    target, (new, own, _) = covariates["disease"], synthetic(1, rows=12, features=10)
    pipeline = make_pipeline(radlake.ShrinkageComBat(BOTH, "age", smooth="age"), LogisticRegression())
    table = fit("shrinkage", features, covariates, batch=BOTH, protect="age", smooth="age").apply
    model = LogisticRegression().fit(table(features, covariates), target)
    expected = model.predict_proba(table(new, own))
    pipeline.fit(covariates[[*BOTH, "age"]].join(features), target)
    np.testing.assert_allclose(pipeline.predict_proba(own[[*BOTH, "age"]].join(new)), expected)
    assert list(pipeline[0].get_feature_names_out()) == list(features.columns)
    with config_context(enable_metadata_routing=True):
        pipeline.fit(features, target, covariates=covariates)
        np.testing.assert_allclose(pipeline.predict_proba(new, covariates=own), expected)


@pytest.mark.parametrize("kind", [ComBat, radlake.ShrinkageComBat])
def test_a_centre_that_is_left_out_is_enrolled_from_its_own_rows(kind):
    features, covariates, _ = synthetic(features=10, levels=(3,), shift=1.5, planted=1.5)
    target, groups, expected = covariates["disease"], covariates["b0"], []
    for centre in "ABC":
        held = groups == centre
        step = kind("b0").fit(features[~held], covariates=covariates).enrol(features[held])
        model = LogisticRegression().fit(step.transform(features[~held]), target[~held])
        expected.append(model.score(step.transform(features[held]), target[held]))

    def scores(step, table, **keys):
        pipeline = make_pipeline(step, LogisticRegression())
        with pytest.warns(UserWarning, match="b0 '.' is not in the fit, and was learned from these rows"):
            return cross_val_score(pipeline, table, target, cv=LeaveOneGroupOut(), **keys).tolist()

    assert scores(kind("b0", covariates=covariates), features, groups=groups) == expected
    assert scores(kind("b0"), features.join(groups), groups=groups) == expected
    with config_context(enable_metadata_routing=True):
        assert scores(kind("b0"), features, params={"covariates": covariates, "groups": groups}) == expected
    with pytest.raises(radlake.Refusal, match=r"b0 'C' \(9\) has too few scans to enrol.*lower enrol_from"):
        kind("b0").fit(features[~held], covariates=covariates).transform(features[held][:9])
    with pytest.raises(radlake.Refusal, match="b0 'C' is not in the fit"):
        kind("b0", enrol_from=None).fit(features[~held], covariates=covariates).transform(features)
