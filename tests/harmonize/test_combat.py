"""ComBat, CovBat and the joint fit against neuroCombat's R and Python outputs and known truth."""

import numpy as np
import pandas as pd
import pytest
from neuroCombat import neuroCombat
from sklearn.decomposition import PCA

from tests.harmonize.cohorts import counts, fit, harmonized, synthetic

pytestmark = pytest.mark.filterwarnings("ignore:::neuroCombat")


def neuro_combat(features, covariates, batch, **options):
    return neuroCombat(features.to_numpy().T, covariates.reset_index(drop=True), batch, **options)["data"].T


def test_every_variant_equals_the_r_output(data):
    folder = data / "neurocombat-reference"
    features = pd.read_csv(folder / "inputData/testdata.csv").T
    covariates = pd.DataFrame({"batch": [1] * 5 + [2] * 5, "pheno": [1, 0] * 5}, features.index)
    files = sorted((folder / "outputData").glob("testdata_combat_*_r.csv"))
    assert len(files) >= 32
    for file in files:
        words = file.stem.split("_")
        prior = "none" if "noeb" in words else "non-parametric" if "nonparametric" in words else "parametric"
        ours = harmonized(
            "combat",
            features,
            covariates,
            batch="batch",
            protect=["pheno"] if "adjusted" in words else [],
            empirical_bayes=prior,
            mean_only="meanonl" in file.stem,
            reference_batch=1 if "batchref" in words else None,
        )
        np.testing.assert_allclose(ours, pd.read_csv(file).T, atol=1e-9, rtol=0, err_msg=file.name)


def test_stored_estimates_equal_r_on_rows_of_the_training_set(data):
    folder = data / "neurocombat-reference"
    features = pd.read_csv(folder / "inputData/testdata.csv").T
    covariates = pd.DataFrame({"batch": [1] * 5 + [2] * 5}, features.index)
    expected = pd.read_csv(folder / "outputData/testdata_combat_parametric_unadjusted_r.csv").T
    fitted = fit("combat", features, covariates, batch="batch")
    np.testing.assert_allclose(
        fitted.apply(features.iloc[[6, 0]], covariates), expected.iloc[[6, 0]], atol=1e-9
    )


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({}, {}),
        ({"empirical_bayes": "none"}, {"eb": False}),
        ({"empirical_bayes": "non-parametric"}, {"parametric": False}),
        ({"mean_only": True}, {"mean_only": True}),
    ],
)
def test_equals_neurocombat_with_covariates_and_uneven_batches(ours, theirs):
    features, covariates, _ = synthetic(levels=(4,), skewed=not ours)
    features = features[(covariates["b0"] != "A") | (np.arange(120) < 40)]
    covariates = covariates.loc[
        features.index, ["b0", "sex", "age"]
    ].round()  # neuroCombat casts age to float32.
    expected = neuro_combat(
        features, covariates, "b0", categorical_cols=["sex"], continuous_cols=["age"], **theirs
    )
    found = harmonized("combat", features, covariates, batch="b0", protect=["sex", "age"], **ours)
    np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-9)


def test_non_parametric_priors_survive_batches_whose_likelihood_underflows():
    features, covariates, _ = synthetic(rows=3000, features=300, levels=(2,))
    found = harmonized("combat", features, covariates, batch="b0", empirical_bayes="non-parametric")
    assert found.notna().all(axis=None)
    assert found.groupby(covariates["b0"]).mean().diff().abs().iloc[1].median() < 0.05


def test_reference_rows_come_back_unchanged():
    features, covariates, _ = synthetic()
    reference = {"b0": "B", "b1": "A"}
    own = (covariates["b0"] == "B") & (covariates["b1"] == "A")
    for label in ("joint", "opnested", "covbat:b0"):
        found = harmonized(
            label, features, covariates, batch=["b0", "b1"], protect="age", reference_batch=reference
        )
        pd.testing.assert_frame_equal(found[own], features[own], check_exact=True)
        assert (found[covariates["b0"] != "B"] != features[covariates["b0"] != "B"]).all(axis=None)


def test_one_feature_or_two_equal_ones_need_no_prior():
    features, covariates, _ = synthetic()
    expected = harmonized("combat", features, covariates, batch="b0", empirical_bayes="none")["f0"]
    np.testing.assert_allclose(harmonized("combat", features[["f0"]], covariates, batch="b0")["f0"], expected)
    twins = features[["f0"]].assign(copy=features["f0"])
    np.testing.assert_allclose(harmonized("combat", twins, covariates, batch="b0")["copy"], expected)


def test_covbat_equals_its_steps_done_with_neurocombat_and_scikit_learn():
    features, covariates, _ = synthetic()
    batch = covariates[["b0"]]
    adjusted = neuro_combat(features, batch, "b0")
    centre, spread = adjusted.mean(axis=0), adjusted.std(axis=0)
    pca = PCA().fit((adjusted - centre) / spread)
    scores = pca.transform((adjusted - centre) / spread)
    kept = np.argmax(np.cumsum(pca.explained_variance_ratio_) > 0.95) + 1
    scores[:, :kept] = neuro_combat(pd.DataFrame(scores[:, :kept]), batch, "b0", eb=False)
    expected = pca.inverse_transform(scores) * spread + centre
    np.testing.assert_allclose(harmonized("covbat", features, covariates, batch="b0"), expected, atol=1e-8)


def test_the_joint_fit_of_one_variable_is_combat():
    features, covariates, _ = synthetic()
    joint, combat = (
        harmonized(label, features, covariates, batch="b0", protect="age") for label in ("joint", "combat")
    )
    pd.testing.assert_frame_equal(joint, combat)


def test_the_joint_fit_recovers_the_truth_whatever_the_order_and_redundancy():
    features, covariates, truth = synthetic(rows=600, levels=(3, 2, 2))
    covariates["site"] = covariates["b0"].replace("C", "B")
    batch = ["b0", "b1", "b2"]
    found = harmonized("joint", features, covariates, batch=batch, protect=["age", "sex"])
    assert features.corrwith(truth).mean() < 0.8
    assert found.corrwith(truth).min() > 0.98
    assert counts(found, covariates, batch) == [0, 0, 0]
    backwards = harmonized("joint", features, covariates, batch=batch[::-1], protect=["age", "sex"])
    np.testing.assert_allclose(backwards, found, atol=1e-6)
    redundant = harmonized("joint", features, covariates, batch=[*batch, "site"], protect=["age", "sex"])
    assert redundant.corrwith(found).min() > 0.995


@pytest.mark.parametrize("reference", [None, "B"])
def test_a_feature_with_missing_cells_gets_the_fit_of_its_own_rows(reference):
    features, covariates, _ = synthetic(features=4)
    holed = features.mask(np.random.default_rng(0).random(features.shape) < [0.0, 0.01, 0.3, 0.3])
    settings = {
        "batch": "b0",
        "protect": ["age", "sex"],
        "empirical_bayes": "none",
        "reference_batch": reference,
    }
    found = harmonized("combat", holed, covariates, **settings)
    for name in holed:
        alone = harmonized("combat", holed[[name]].dropna(), covariates, **settings)
        np.testing.assert_allclose(found[name].dropna(), alone[name], rtol=1e-9)


def test_a_feature_with_too_few_values_in_a_batch_is_set_aside():
    features, covariates, _ = synthetic()
    features.loc[covariates.index[covariates["b0"] == "B"][2:], "f1"] = np.nan
    assert fit("combat", features, covariates, batch="b0").set_aside == {"f1": "has 2 values in b0 'B'"}
