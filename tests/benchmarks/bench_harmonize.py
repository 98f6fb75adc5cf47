"""OPNested beside combatlearn, ComBat beside neuroCombat, and the methods' held-out batch effects."""

import contextlib
import io
import warnings
from importlib.util import find_spec

import numpy as np

from radlake.harmonize import ComBat, OPNestedComBat
from tests.benchmarks.timing import Row, best_of, print_table
from tests.conftest import SHARED
from tests.harmonize import cohorts

BATCH = ["b0", "b1", "b2", "b3"]


def neuro_combat(values, covariates, variable):
    from neuroCombat import neuroCombat

    with contextlib.redirect_stdout(io.StringIO()):
        return neuroCombat(np.asarray(values).T, covariates[[variable, "sex"]], variable, ["sex"])["data"].T


def opnested_row(features, covariates):
    """combatlearn pools its priors over batches, not features, so its answer is only close to ours."""
    nested = OPNestedComBat(BATCH, "sex", covariates=covariates)
    ours, seconds = nested.fit_transform(features), best_of(lambda: nested.fit_transform(features))
    if find_spec("neuroCombat"):
        expected = features
        for variable in nested.fitted_.search.order:
            expected = neuro_combat(expected, covariates, variable)
        np.testing.assert_allclose(ours, expected, atol=1e-6)
    peer_seconds = None
    if find_spec("combatlearn"):
        from combatlearn import NestedComBat

        warnings.filterwarnings("ignore", "OPNested exhaustive order search")
        peer, answers = NestedComBat(covariates[BATCH], discrete_covariates=covariates[["sex"]]), []
        peer_seconds = best_of(lambda: answers.append(peer.fit_transform(features)), repeats=1)
        assert ours.corrwith(answers[0]).median() > 0.97
    return Row("OPNested, 300 × 1,130, four variables", "combatlearn", peer_seconds, seconds, 20)


def combat_row(features, covariates):
    combat, peer_seconds = ComBat("b0", "sex", covariates=covariates), None
    ours, seconds = combat.fit_transform(features), best_of(lambda: combat.fit_transform(features))
    if find_spec("neuroCombat"):
        np.testing.assert_allclose(ours, neuro_combat(features, covariates, "b0"), atol=1e-6)
        peer_seconds = best_of(lambda: neuro_combat(features, covariates, "b0"))
    return Row("ComBat, 300 × 1,130", "neuroCombat", peer_seconds, seconds)


def timings():
    features, covariates, _ = cohorts.synthetic(rows=300, features=1130, levels=(3, 2, 2, 4))
    yield opnested_row(features, covariates)
    yield combat_row(features, covariates)


def _lung_counts(label, features, covariates):
    """Count affected pairs in sample, on pooled folds, and on half the rows with the other half's fit."""
    settings = {"batch": cohorts.BATCH, "protect": cohorts.STUDY_COVARIATES}

    def pairs(table):
        return sum(cohorts.counts(table, covariates, cohorts.BATCH))

    pooled, halves = [], []
    for seed in range(100, 110):
        pooled.append(pairs(cohorts.out_of_fold(label, features, covariates, seed=seed, **settings)))
    for seed in range(100, 160):
        half = features.sample(frac=0.5, random_state=seed)
        fitted = cohorts.fit(label, half, covariates, seed=seed, **settings)
        halves.append(pairs(fitted.apply(features.drop(half.index), covariates)))
    return (
        pairs(cohorts.harmonized(label, features, covariates, **settings)),
        np.mean(pooled),
        np.mean(halves),
    )


def _simulated(label, shift):
    """Average the out-of-fold pairs and the share of a planted effect that is kept."""
    found = []
    for seed in range(100, 105):
        features, covariates, truth = cohorts.synthetic(
            seed, rows=300, features=60, levels=(3, 2, 2), shift=shift, planted=0.8, skewed=True
        )
        table = cohorts.out_of_fold(
            label, features, covariates, seed=seed, batch=BATCH[:3], protect=["age", "sex"]
        )
        kept = cohorts.effect_size(table, covariates) / cohorts.effect_size(truth, covariates)
        found.append((sum(cohorts.counts(table, covariates, BATCH[:3])), kept))
    pairs, kept = np.mean(found, axis=0)
    return f"{pairs:.1f}, {kept:.0%}"


def print_quality():
    if not (SHARED / "data").is_dir():
        print("\nThe comparison of methods is skipped: the public data is absent.")
        return
    features, covariates = cohorts.radiogenomics(SHARED / "data")
    print("\n### Affected pairs of feature and batch variable; in simulation, also the planted effect kept\n")
    print(
        "| Method | Lung, in sample | Lung, pooled folds | Lung, other half | Shift 0.7 SD | Shift 1.5 SD |"
    )
    print("|---|--:|--:|--:|--:|--:|")
    for label in ("none", "opnested", "joint", "scores+opnested", "scores+joint"):
        simulated = " | ".join(_simulated(label, shift) for shift in (0.7, 1.5))
        own, pooled, half = _lung_counts(label, features, covariates)
        print(f"| `{label}` | {own} | {pooled:.1f} | {half:.1f} | {simulated} |")


if __name__ == "__main__":
    print_table("Harmonization", timings())
    print_quality()
