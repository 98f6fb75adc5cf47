"""The public transformers, alone and in a Pipeline under cross-validation."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import radlake
from radlake.harmonize import ComBat, CovBat, JointComBat, OPNestedComBat, QuantileComBat
from tests.harmonize.cohorts import fit, harmonized, synthetic

BOTH = ["b0", "b1"]
TRANSFORMERS = {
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
