"""Tests the recommendation, its interval and the verdict on new centres on synthetic cohorts.

python -m tests.benchmarks.bench_answer [intervals|choice|centres] [COHORTS]

With no arguments, a few cohorts of `intervals` and `centres` show that it runs. The rule and the intervals
were designed on pool 0 and on seeds under 1,000, which nothing here uses.

`python -m tests.benchmarks.bench_answer intervals 500` recommends one of four Cox models in 500 cohorts a
row, from three centres, and scores the stored model on 30,000 new patients. Width is in units of 3.92
standard deviations of the corrected score.

| People | Signal | Centre predicts outcome | Corrected | True | Interval covers | Width | `above_chance` |
|--:|---|---|--:|--:|--:|--:|--:|
| 60 | none | yes | 0.497 | 0.500 | 96% | 1.12 | 2% |
| 60 | none | no | 0.494 | 0.500 | 96% | 1.02 | 1% |
| 60 | weak | no | 0.575 | 0.581 | 97% | 0.99 | 22% |
| 60 | strong | yes | 0.698 | 0.703 | 95% | 0.99 | 91% |
| 200 | none | no | 0.497 | 0.500 | 96% | 1.05 | 2% |
| 200 | weak | yes | 0.588 | 0.593 | 96% | 0.99 | 74% |
| 600 | none | yes | 0.501 | 0.500 | 96% | 1.12 | 2% |
| 600 | strong | no | 0.733 | 0.735 | 94% | 1.03 | 100% |

`bench_answer choice 60` draws 60 cohorts of 90 patients from the demo's generator, compares four
normalizations with and without ComBat, and tests each model on 510 other patients. The table gives the
concordance lost against the method that did best on them, pooled and within centres. Part of every loss is
the luck of that best method.

| Sites differ in | Top score, pooled | Recommendation, pooled | Top score, within | Recommendation, within |
|---|--:|--:|--:|--:|
| Scanner | 0.0048 | 0.0032 | 0.0032 | 0.0030 |
| Nothing | 0.0046 | 0.0044 | 0.0040 | 0.0041 |
| Age, which is protected | 0.0052 | 0.0053 | 0.0044 | 0.0046 |
| Risk, which is not | 0.0211 | 0.0227 | 0.0033 | 0.0036 |

`bench_answer centres 200` gives the verdicts when one of three centres keeps all, half or none of its
features' link to the outcome.

| People | Link kept | `holds` | `unclear` | `drops` |
|--:|---|--:|--:|--:|
| 90 | all, half, none | 15%, 6%, 1% | 84%, 89%, 68% | 1%, 6%, 32% |
| 600 | all, half, none | 80%, 1%, 0% | 21%, 9%, 0% | 0%, 91%, 100% |

`pytest -s -m slow tests/models/test_noise.py` checks that scores stay at chance on noise, with selection,
with centre tied to the outcome, and for the best of 50 cells. There, selecting before cross-validation scores
over 0.6, and so do pairs pooled across centres. `logrank_p` is under 0.05 in 6.5% of 200 cohorts of noise.
"""

import sys
from dataclasses import replace

import numpy as np
import pandas as pd

from radlake.evaluate.recommendation import new_centre_verdict
from radlake.harmonize.held_out import count_held_out
from radlake.harmonize.options import Harmonization
from radlake.models.concordance import Pairs, concordance
from radlake.models.confounding import link_to_outcome
from radlake.models.metrics import metrics_of
from radlake.models.new_centre import HeldOutCentres
from radlake.models.ranking import Candidate, rank_methods
from radlake.models.resampling import jackknife
from radlake.models.rows import NewCentreRow
from radlake.models.scoring import instability
from radlake.models.splits import cross_validation
from radlake.models.survival import survival_rows
from radlake.models.validation import Validator
from tests.benchmarks.demo_pool import NORMALIZATIONS, PEOPLE, demo_pool
from tests.models.cohorts import make_cell, only, scores, survival

FIRST_SEED = 1_000
LOADINGS = np.random.default_rng(FIRST_SEED).normal(size=(6, 16))
BLURS = (0.4, 0.5, 0.7, 1.0)
"""Four methods measure six traits with this much error. The first trait drives the outcome."""
EFFECTS = {"none": 0.0, "weak": 0.5, "strong": 1.3}


def validated(cell):
    """Return a cell's validator, cross-validation and score, leaving out the other metrics to save time."""
    validator, model = Validator(cell), cell.setup.experiment.model_names()[0]
    validation = validator.run(cross_validation(cell), detail=False)
    held = validation.held(model)
    statistic = metrics_of(cell, model)[cell.setup.metric](cell.subjects, held)
    score = jackknife(cell, statistic, n_scored=len(cell.subjects), instability=instability(cell, held))
    return validator, validation, score


def within_centres(time, event, risk, centres):
    rows = np.arange(len(risk))
    return Pairs.of(time, event, risk, centres).concordance(np.ones((len(rows), 1)), rows)[0]


def risks(validator, x, covariates):
    features = pd.DataFrame(x, columns=validator.cell.features.columns)
    return np.ascontiguousarray(validator.recipe().predict(features, covariates).iloc[:, -1])


def draw(rng, n, effect, *, linked=False, binary=False):
    """Return three centres, each method's features, and an outcome; a class is an event at time 0."""
    centres, traits = np.arange(n) % 3, rng.normal(size=(n, 6))
    tables = [
        (traits + blur * rng.normal(size=traits.shape)) @ LOADINGS
        + rng.normal(centres[:, None] / 2, 1, (n, 16))
        for blur in BLURS
    ]
    risk = effect * traits[:, 0] + linked * 0.7 * (centres - 1)
    if binary:
        event = rng.logistic(size=n) < 1.5 * risk - 1
        return centres, tables, np.where(event, 0.0, 1.0), event
    return centres, tables, *survival(rng, risk)


def one_interval(seed, n, effect, new, **keys):
    rng = np.random.default_rng([seed, n])
    centres, tables, time, event = draw(rng, n, effect, **keys)
    outcome = {"models": "logistic", "predictors": {"pca": 5}} if keys["binary"] else {"time": time}
    cells = [make_cell(x, centres, classes=event, seed=seed, bootstraps=1000, **outcome) for x in tables]
    runs = [validated(cell) for cell in cells]
    # Centre signal is measured without the outcome, so any values serve to bring the whole rule into play.
    signals = rng.uniform(0.05, 0.4, len(runs))
    best, *_ = rank_methods(
        [Candidate(str(i), "none", run[2], signal=signals[i]) for i, run in enumerate(runs)],
        chance=0.5,
        linked=link_to_outcome(cells[0].subjects).variable is not None,
    )
    chosen, truth = int(best["normalization"]), 0.5
    if effect:
        risk = risks(runs[chosen][0], new[1][chosen], pd.DataFrame(index=range(len(new[0]))))
        truth = within_centres(new[2], new[3], risk, new[0])
    found = {"corrected": best["corrected_value"], "truth": truth, "above chance": best["above_chance"]}
    found["covered"] = best["corrected_ci_low"] <= truth <= best["corrected_ci_high"]
    found["width"] = best["corrected_ci_high"] - best["corrected_ci_low"]
    if not keys["binary"]:
        validator, validation, _ = runs[0]
        shares = {"cox": instability(cells[0], validation.held("cox"))}
        rows = survival_rows(cells[0], validation, validator.final(), shares)
        found["log-rank p < 0.05"] = scores(rows)["logrank_p"]["value"] < 0.05
    return found


def intervals(count):
    """Does the quoted interval hold the stored model's score on 30,000 new patients?"""
    settings = [(60, "none", True, False), (60, "none", False, False), (60, "weak", False, False)]
    settings += [(60, "strong", True, False), (200, "none", False, False), (200, "weak", True, False)]
    settings += [(600, "none", True, False), (600, "strong", False, False)]
    settings += [(106, "none", False, True), (106, "strong", True, True)]
    for number, (n, signal, linked, binary) in enumerate(settings):
        keys, first = {"linked": linked, "binary": binary}, FIRST_SEED + number * count
        new = draw(np.random.default_rng(FIRST_SEED - 1), 30_000, EFFECTS[signal], **keys)
        found = pd.DataFrame(one_interval(first + i, n, EFFECTS[signal], new, **keys) for i in range(count))
        found["width"] /= 3.92 * found["corrected"].std()
        about = f"{'AUC' if binary else 'C'}, {n} people, signal {signal}{', linked to centre' * linked}"
        yield about, found.mean()


def one_choice(seed, pool, features, mix):
    """Draw 90 of the pool's patients, and test every method's stored model on the other 510."""
    rng, settings = np.random.default_rng(seed), Harmonization(protect="age", held_out_folds=3)
    site = pool["site"] if mix is None else (mix + rng.normal(size=PEOPLE)).argsort().argsort() * 3 // PEOPLE
    death = 480 * np.sqrt(rng.exponential(size=PEOPLE) / np.log(2) / np.exp(pool["risk"]))
    last_seen = rng.uniform(500, 2500, PEOPLE)
    time, event = np.ceil(np.minimum(death, last_seen)), death <= last_seen
    own = np.concatenate([rng.choice(np.flatnonzero(site == each), 30, replace=False) for each in range(3)])
    new = np.setdiff1d(np.arange(PEOPLE), own)
    covariates = pd.DataFrame({"centre": [f"c{each}" for each in site[new]], "age": pool["age"][new]})
    keys = {"time": time[own], "classes": event[own], "covariates": {"age": pool["age"][own]}, "seed": seed}
    candidates, truths = [], {}
    for normalization, x in zip(NORMALIZATIONS, features, strict=True):
        for label in ("none", "combat", "shrinkage"):
            cell = make_cell(x[own], site[own], harmonization=label, repeats=3, **keys)
            cell = replace(cell, setup=replace(cell.setup, settings=settings))
            validator, _, score = validated(cell)
            people = cell.subjects.covariates.assign(person_id=own)
            left = count_held_out(label, settings, cell.features, people, seed=seed).residualised[0]
            candidates.append(Candidate(normalization, label, score, signal=left / x.shape[1]))
            tested = time[new], event[new], risks(validator, x[new], covariates)
            truths[normalization, label] = np.array(
                [concordance(*tested), within_centres(*tested, site[new])]
            )
    linked, found = link_to_outcome(cell.subjects).variable is not None, {}
    for label in ("combat", "shrinkage"):
        rivals = [each for each in candidates if each.harmonization in ("none", label)]
        best = np.max([truths[each.method] for each in rivals], axis=0)
        for name, rule in {"top score": {}, "rule": {"chance": 0.5, "linked": linked}}.items():
            row = rank_methods(rivals, **rule)[0]
            lost = best - truths[row["normalization"], row["harmonization"]]
            found |= {f"{label}: {name}, pooled": lost[0], f"{label}: {name}, within": lost[1]}
    return found


def choice(count):
    """How much concordance does the recommendation lose against the best method? And the top score?"""
    pool = demo_pool(1)
    age, risk = ((pool[name] - pool[name].mean()) / pool[name].std() for name in ("age", "risk"))
    mixes = {"scanner effects": None, "identical sites": 0, "case mix by age": age, "case mix by risk": risk}
    for name, mix in mixes.items():
        features = pool["own" if mix is None else "same"][:, :, ::7]  # A seventh of them, to save time.
        yield name, pd.DataFrame(one_choice(FIRST_SEED + i, pool, features, mix) for i in range(count)).mean()


def one_verdict(seed, n, fading):
    """The last centre's features keep this share of their link to the outcome."""
    rng = np.random.default_rng([seed, n])
    centres, (x, *_), time, event = draw(rng, n, EFFECTS["strong"])
    last = centres == 2
    x[last] = fading * (x[last] - 1) + np.sqrt(1 - fading**2) * rng.permutation(x[last] - 1) + 1
    cell = make_cell(x - centres[:, None] / 2, centres, time=time, classes=event, seed=seed)
    (found,) = only(HeldOutCentres(Validator(cell)).rows(), NewCentreRow)
    verdict = new_centre_verdict(found, above_chance=True)[0]
    return {name: verdict == name for name in ("holds", "drops", "unclear")} | {
        "mean drop": found.new_centre_drop,
        "its interval holds 0": found.new_centre_drop_ci_low < 0 < found.new_centre_drop_ci_high,
        "calibration flagged": not found.calibration_ci_low < 1 < found.calibration_ci_high,
    }


def centres(count):
    """How often is each verdict given, where centres are alike and where one has lost some or all signal?"""
    for n in (90, 600):
        for fading in (1.0, 0.5, 0.0):
            found = pd.DataFrame(one_verdict(FIRST_SEED + i, n, fading) for i in range(count))
            yield f"{n} people, one centre keeps {fading:.0%}", found.mean()


if __name__ == "__main__":
    parts = {part.__name__: part for part in (intervals, choice, centres)}
    cohorts = int(sys.argv[2]) if len(sys.argv) > 2 else 10
    for part in [parts[name] for name in sys.argv[1:2] or ["intervals", "centres"]]:
        print(f"\n### {part.__doc__}\n\nMeans over {cohorts} cohorts.\n")
        for setting, means in part(cohorts):
            print(f"- {setting}: {', '.join(f'{k} {v:.4f}' for k, v in means.items())}", flush=True)
