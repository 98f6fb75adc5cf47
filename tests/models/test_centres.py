"""Centre identification, divergence and the rank tests."""

import numpy as np
import pytest
from scipy import stats
from scipy.spatial.distance import jensenshannon

from radlake.models.divergence import evaluate_divergence, jensen_shannon
from radlake.models.identification import evaluate_identification
from radlake.models.rank_tests import rank_tests
from radlake.models.rows import DivergenceRow
from tests.models.cohorts import make_cell, noise, only, scores

CENTRES = np.arange(90) % 3


@pytest.mark.parametrize(
    ("kind", "shift", "harmonization", "protocol", "expected"),
    [
        ("gaussian", 1, "none", "nested", "centre signal"),
        ("gaussian", 0, "none", "nested", "within null"),
        ("gaussian", 0, "combat", "nested", "within null"),
        ("integer", 0, "combat", "nested", "uninformative"),
        ("gaussian", 1, "quantile+combat", "as-published", "uninformative"),
    ],
)
def test_identification_is_judged_against_the_pipeline_on_shuffled_labels(
    kind, shift, harmonization, protocol, expected
):
    x = noise(np.random.default_rng(0), (90, 60), kind) + shift * CENTRES[:, None]
    keys = {"kind": "centre-identification", "permutations": 8, "trees": 50}
    found = scores(
        evaluate_identification(make_cell(x, CENTRES, harmonization=harmonization, protocol=protocol, **keys))
    )
    assert found["balanced_accuracy_null"]["note"] == expected
    assert found["chance"]["value"] == pytest.approx(1 / 3)


def test_a_shuffle_moves_whole_people_with_their_batch_and_leaves_protected_variables():
    people = np.repeat(np.arange(45), 2)
    cell = make_cell(
        np.eye(90), CENTRES[people], people=people, covariates={"age": people}, kind="centre-identification"
    )
    shuffled = cell.subjects.shuffled(np.random.default_rng(0), keep=("age",))
    assert shuffled.covariates["age"].tolist() == people.tolist()
    assert shuffled.covariates["centre"].tolist() == [shuffled.labels[code] for code in shuffled.classes]
    assert (
        shuffled.classes[::2].tolist()
        == shuffled.classes[1::2].tolist()
        != cell.subjects.classes[::2].tolist()
    )


def test_divergence_equals_that_of_scipys_density_estimates():
    rng = np.random.default_rng(1)
    first, second = rng.normal(size=(30, 3)), rng.normal([0, 1, 50], [1, 2, 1], size=(20, 3))
    grid = np.linspace(-15, 65, 8_000)
    densities = [[stats.gaussian_kde(column)(grid) for column in sample.T] for sample in (first, second)]
    expected = [jensenshannon(p + 1e-300, q + 1e-300) ** 2 for p, q in zip(*densities, strict=True)]
    np.testing.assert_allclose(jensen_shannon(first, second), expected, atol=1e-4)
    assert jensen_shannon(np.ones((5, 1)), np.ones((4, 1))) == pytest.approx(0)


def test_divergence_finds_the_shifted_centre_and_family():
    x = noise(np.random.default_rng(2), (90, 40)) + 3 * np.outer(CENTRES == 2, np.arange(40) % 2)
    keys = {"kind": "divergence", "threshold": 0.05, "permutations": 5}
    rows = list(evaluate_divergence(make_cell(np.hstack([x, 2 * x]), CENTRES, **keys)))
    table = {(row.first_centre, row.second_centre, row.family): row for row in only(rows, DivergenceRow)}
    assert {place for place, row in table.items() if row.share_similar < 0.5} == {
        ("c0", "c2", "glcm"),
        ("c1", "c2", "glcm"),
    }
    assert {row.n_features for row in table.values()} == {20}
    found = scores(rows)
    assert (
        found["share_similar"]["ci_low"]
        < found["share_similar"]["value"]
        < found["share_similar_null"]["ci_low"]
    )
    harmonized = scores(evaluate_divergence(make_cell(x, CENTRES, harmonization="combat", **keys)))
    assert harmonized["share_similar_texture"]["value"] > found["share_similar_texture"]["ci_high"]


def test_the_jackknife_interval_is_students():
    x = noise(np.random.default_rng(2), (90, 10))
    keys = {"kind": "divergence", "metric": "mean_divergence", "permutations": 2, "bootstraps": 10_000}
    found = scores(evaluate_divergence(make_cell(x, CENTRES, **keys)))["mean_divergence"]
    assert stats.t.fit(found["in_bag"])[0] == pytest.approx(9, abs=2)


def test_pairwise_rank_tests_are_multiplied_by_their_number():
    rng = np.random.default_rng(3)
    samples = {name: rng.normal(shift, size=20) for name, shift in zip("abc", (0, 0, 1.5), strict=True)}
    found = {
        (first, second): p for first, second, p in rank_tests(samples | {"undefined": np.array([np.nan])})
    }
    assert found[None, None] == pytest.approx(stats.kruskal(*samples.values()).pvalue)
    assert found["a", "c"] == pytest.approx(3 * stats.mannwhitneyu(samples["a"], samples["c"]).pvalue)
    assert [test.p_value for test in rank_tests({"a": np.ones(5), "b": np.ones(5)})] == [1, 1]
