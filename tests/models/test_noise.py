"""Never flatter a model: on pure noise, over 20 seeds, honest scores stay at chance."""

import numpy as np
import pytest

from radlake.models.identification import evaluate_identification
from radlake.models.prediction import evaluate_prediction
from radlake.models.ranking import Candidate, rank_methods
from radlake.models.resampling import Score
from tests.models.cohorts import make_cell, noise, scores, survival

pytestmark = pytest.mark.slow
every_noise = pytest.mark.parametrize("kind", ["gaussian", "log-normal", "integer"])

N = 150
CENTRES = np.arange(N) % 3
SELECTION = {"nested_subsamples": 10, "nested_keep": 9, "subsamples": 10, "keep": 9, "trees": 20}


def over_seeds(measure, *, seeds=20):
    """Average a dict of scores over the seeds; pytest's -s option shows them."""
    results = [measure(np.random.default_rng(seed), seed) for seed in range(seeds)]
    means = {name: float(np.mean([result[name] for result in results])) for name in results[0]}
    print({name: round(mean, 3) for name, mean in means.items()})
    return means


def centre_effects(rng, kind, centres):
    """Noise that differs between centres."""
    return noise(rng, (len(centres), 20), kind) + np.outer(centres, rng.integers(2, size=20))


def value(cell, name):
    return scores(evaluate_prediction(cell))[name]["value"]


@every_noise
def test_nested_selection_is_at_chance_and_the_published_protocol_is_not(kind):
    def measure(rng, seed):
        x, (time, event) = noise(rng, (N, 200), kind), survival(rng, np.zeros(N))
        keys = {"time": time, "classes": event, "predictors": {"selection": SELECTION}, "seed": seed}
        return {
            p: value(make_cell(x, [0] * N, protocol=p, **keys), "c_index") for p in ("nested", "as-published")
        }

    found = over_seeds(measure)
    assert found["nested"] == pytest.approx(0.5, abs=0.03)
    assert found["as-published"] > 0.6


@every_noise
def test_scores_stay_at_chance_when_centre_and_outcome_are_associated(kind):
    centres = np.arange(2 * N) % 3

    def measure(rng, seed):
        x, (time, event) = centre_effects(rng, kind, centres), survival(rng, centres - 1.0)
        classes, found = rng.random(len(centres)) < 0.25 * (centres + 1), {}
        for label in ("none", "combat"):
            keys = {"harmonization": label, "seed": seed, "leave_one_centre_out": True}
            cells = (
                make_cell(x, centres, time=time, classes=event, **keys),
                make_cell(x, centres, classes=classes, trees=20, **keys),
            )
            rows = scores(row for cell in cells for row in evaluate_prediction(cell))
            found |= {
                f"{label} {name}": row["value"]
                for name, row in rows.items()
                if name.startswith(("c_index", "auc", "bal"))
            }
        return found

    found = over_seeds(measure)
    honest = {name: score for name, score in found.items() if "pooled" not in name}
    assert honest == pytest.approx(dict.fromkeys(honest, 0.5), abs=0.03)
    assert min(found["none c_index_pooled"], found["none auc_pooled"]) > 0.6


@pytest.mark.parametrize(("kind", "repeats"), [("gaussian", 2), ("log-normal", 1), ("integer", 1)])
def test_the_corrected_best_of_fifty_is_at_chance(kind, repeats):
    def measure(rng, seed):
        (time, event), cells = survival(rng, CENTRES - 1.0), []
        for number in range(50):
            cell = make_cell(
                centre_effects(rng, kind, CENTRES),
                CENTRES,
                time=time,
                classes=event,
                seed=seed,
                repeats=repeats,
            )
            row = scores(evaluate_prediction(cell))["c_index"]
            cells.append(
                Candidate(str(number), "none", Score(row["value"], row["in_bag"], row["out_of_bag"]))
            )
        winner, runner_up, *_ = rank_methods(cells)
        return {
            "best": winner["value"],
            "corrected": winner["corrected_value"],
            "told apart": runner_up["told_apart"],
        }

    found = over_seeds(measure)
    assert found["best"] > 0.56
    assert found["corrected"] == pytest.approx(0.5, abs=0.03)
    assert found["told apart"] <= 0.05


@every_noise
def test_centre_identification_lies_inside_its_null(kind):
    def measure(rng, seed):
        keys = {
            "kind": "centre-identification",
            "harmonization": "combat",
            "permutations": 6,
            "trees": 20,
            "folds": 3,
        }
        found = scores(
            evaluate_identification(make_cell(noise(rng, (N, 30), kind), CENTRES, seed=seed, **keys))
        )
        score, null = found["balanced_accuracy"]["value"], found["balanced_accuracy_null"]
        return {"score": score, "null": null["value"], "inside": null["ci_low"] <= score <= null["ci_high"]}

    found = over_seeds(measure)
    assert found["score"] == pytest.approx(found["null"], abs=0.03)
    assert found["inside"] >= 0.85


def test_repeating_the_folds_does_not_make_noise_significant():
    def measure(rng, seed):
        (time, event), x = survival(rng, np.zeros(N)), noise(rng, (N, 20))
        found = scores(
            evaluate_prediction(make_cell(x, [0] * N, time=time, classes=event, seed=seed, repeats=8))
        )
        return {
            "above chance": found["c_index"]["ci_low"] > 0.5,
            "log-rank": found["logrank_p"]["value"] < 0.05,
        }

    found = over_seeds(measure, seeds=200)
    assert found["above chance"] <= 0.04
    assert found["log-rank"] <= 0.07


@pytest.mark.parametrize("model", ["logistic", "forest"])
def test_the_interval_of_one_cross_validation_holds_chance(model):
    def measure(rng, seed):
        x, classes = noise(rng, (2 * N, 20)), rng.random(2 * N) < 0.5
        cell = make_cell(x, [0] * len(x), classes=classes, models=[model], trees=20, seed=seed)
        found = scores(evaluate_prediction(cell))["auc"]
        return {"held": found["ci_low"] <= 0.5 <= found["ci_high"]}

    assert over_seeds(measure, seeds=300)["held"] >= 0.92
