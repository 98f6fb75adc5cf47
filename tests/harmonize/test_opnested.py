"""OPNested and its mixtures against the authors' table, brute force and scikit-learn."""

from itertools import permutations

import numpy as np
import pytest
from sklearn.mixture import GaussianMixture

from radlake.errors import Refusal
from tests.harmonize.cohorts import (
    BATCH,
    PAPER_COVARIATES,
    STUDY_COVARIATES,
    counts,
    fit,
    harmonized,
    radiogenomics,
    synthetic,
)

ORDER = ("vendor", "CE", "KernelResolution")


@pytest.fixture(scope="module")
def lung(data):
    return radiogenomics(data)


@pytest.mark.parametrize(
    ("label", "protect", "expected", "order"),
    [
        ("none", [], [21, 54, 32], None),
        ("combat:CE", PAPER_COVARIATES, [20, 47, 39], None),
        ("opnested", PAPER_COVARIATES, [58, 22, 14], ORDER),
        ("opnested", STUDY_COVARIATES, [59, 26, 17], ORDER),
        ("opnested+gmm", PAPER_COVARIATES, [12, 17, 9], ("gmm_group", "CE", "KernelResolution", "vendor")),
        ("opnested-gmm", PAPER_COVARIATES, [55, 32, 16], ORDER),
    ],
)
def test_the_counts_of_the_authors_code_are_reproduced(lung, label, protect, expected, order):
    features, covariates = lung
    assert features.shape == (191, 102)
    fitted = fit(label, features, covariates, batch=BATCH, protect=protect)
    assert counts(fitted.apply(features, covariates), covariates, BATCH) == expected
    assert (fitted.search and fitted.search.order) == order
    if "gmm" in label:
        assert fitted.gmm_feature.endswith("GLRLM_Bins-10_Radius-1_ShortRunLowGreyLevelEmphasis")
        assert sorted(fitted.gmm_groups(features).value_counts()) == [58, 133]


def test_shared_prefixes_equal_fitting_every_order_from_the_start():
    features, covariates, _ = synthetic(levels=(3, 2, 2), skewed=True)
    batch, results = ["b0", "b1", "b2"], {}
    for order in permutations(batch):
        results[order] = features
        for variable in order:
            results[order] = harmonized("combat", results[order], covariates, batch=variable, protect="age")
    scores = {order: sum(counts(table, covariates, batch)) for order, table in results.items()}
    fitted = fit("opnested", features, covariates, batch=batch, protect="age")
    assert list(fitted.search.scores) == list(scores.items())
    assert fitted.search.order == min(scores, key=scores.get)
    np.testing.assert_allclose(fitted.apply(features, covariates), results[fitted.search.order])


def test_seven_variables_are_searched_greedily_and_it_says_so():
    features, covariates, _ = synthetic(levels=(2,) * 7, shift=0.3)
    batch = [f"b{number}" for number in range(7)]
    fitted = fit("opnested", features, covariates, batch=batch)
    scores = dict(fitted.search.scores)
    assert len(scores) == 7 + 6 + 5 + 4 + 3 + 2 + 1
    assert sorted(fitted.search.order) == batch
    assert scores[fitted.search.order[:1]] == min(scores[variable,] for variable in batch)
    assert scores[fitted.search.order] == sum(counts(fitted.apply(features, covariates), covariates, batch))
    assert fitted.warnings() == ["the order of 7 batch variables was searched greedily"]


def test_the_mixture_equals_scikit_learn_on_two_equal_columns():
    features, covariates, _ = synthetic(features=8, shift=0.1)
    features += np.arange(3, 11) * covariates[["disease"]].to_numpy()
    features *= [1, 1, 0.02, 1, 0.05, 1, 1, 1]
    doubled = {name: features[[name, name]].to_numpy() for name in features}
    mixtures = {name: GaussianMixture(2, n_init=3, random_state=0).fit(x) for name, x in doubled.items()}
    best = min(mixtures, key=lambda name: mixtures[name].aic(doubled[name]))
    upper = mixtures[best].predict(doubled[best]) == mixtures[best].means_[:, 0].argmax()
    fitted = fit("opnested+gmm", features, covariates, batch="b0")
    assert fitted.gmm_feature == best == "f2"
    assert (fitted.gmm_groups(features) == "upper").tolist() == upper.tolist()
    np.testing.assert_allclose(fitted.split.mixture[:, 1], np.sort(mixtures[best].means_[:, 0]), atol=1e-4)

    def gap(label):
        return harmonized(label, features, covariates, batch="b0")["f7"].groupby(upper).mean().diff().iloc[1]

    assert abs(gap("opnested+gmm")) < 0.5
    assert gap("opnested-gmm") > 9


def test_a_table_without_a_balanced_split_is_refused():
    features, covariates, _ = synthetic(features=4)
    features.iloc[:10] += 100
    with pytest.raises(Refusal, match="no complete feature splits the rows"):
        fit("opnested+gmm", features, covariates, batch="b0")
