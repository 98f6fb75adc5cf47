"""Every harmonization and kind of experiment on a small and a large synthetic table, in CPU seconds.

The tables have correlated, skewed and tied features, a few missing cells, and unequal centres. The last
column shows what grows faster than the table does.
"""

import warnings
from functools import partial

import numpy as np
import pandas as pd

from radlake import harmonize
from radlake.harmonize.diagnostics import diagnose
from radlake.harmonize.methods import fit_harmonization
from radlake.harmonize.options import Harmonization
from radlake.models.curves import cross_validated_curves
from radlake.models.new_centre import HeldOutCentres
from radlake.models.terms import model_rows
from radlake.models.validation import Validator
from tests.benchmarks.timing import best_of
from tests.models.cohorts import make_cell, survival

SIZES = (70, 107, 3), (3_000, 850, 12)
"""Scans, features and centres."""


def cohort(n, p, n_centres):
    rng = np.random.default_rng(n)
    centres, traits = (
        (np.linspace(0, 1, n, endpoint=False) ** 1.3 * n_centres).astype(int),
        rng.normal(size=(n, 30)),
    )
    x = traits @ rng.normal(size=(30, p)) ** 5 / 40 + rng.normal(0, 0.3, (n, p))
    x = x / x.std(axis=0) + rng.normal(0, 0.4, (n_centres, p))[centres]
    x[:, ::3], x[:, 1::10] = np.exp(x[:, ::3]), x[:, 1::10].round()
    x[:, ::25][rng.random(x[:, ::25].shape) < 0.02] = np.nan
    return x, centres, *survival(rng, 0.6 * traits[:, 0] - 0.6 * traits[:, 1])


def harmonizations(x, centres):
    rng, features = np.random.default_rng(0), pd.DataFrame(x).add_prefix("f")
    about = pd.DataFrame({"site": centres, "age": rng.normal(60, 10, len(x))})
    about = about.assign(vendor=rng.integers(3, size=len(x)), person_id=about.index.astype(str))
    one, two = ("site", "age"), (["site", "vendor"], "age")
    transformers = {
        "ComBat": harmonize.ComBat(*one),
        "ComBat, spline": harmonize.ComBat(*one, smooth="age"),
        "ComBat, non-parametric": harmonize.ComBat(*one, empirical_bayes="non-parametric"),
        "CovBat": harmonize.CovBat(*one),
        "QuantileComBat": harmonize.QuantileComBat(*one),
        "JointComBat": harmonize.JointComBat(*two),
        "ShrinkageComBat": harmonize.ShrinkageComBat(*two),
        "OPNestedComBat": harmonize.OPNestedComBat(*two),
        "OPNestedComBat, mixture": harmonize.OPNestedComBat(*two, gmm="batch"),
    }
    for name, each in transformers.items():
        yield name, partial(each.fit_transform, features, covariates=about)
    settings = Harmonization(batch=["site"], protect=["age"])
    fitted = fit_harmonization("shrinkage", settings, features, about, seed=0)
    yield "Batch effects left by `shrinkage`", partial(diagnose, fitted, settings, features, about, seed=0)


def experiments(x, centres, time, event):
    timed, classes = {"time": time, "classes": event}, {"classes": time > np.median(time)}
    selection = {"redundancy": {"method": "spearman", "threshold": 0.8}, "selection": {}}
    kinds = {
        "Survival": timed,
        "Survival, elastic net": timed | {"models": "elastic-net-cox"},
        "Survival, selection": timed | {"predictors": selection, "models": ["cox", "poisson"]},
        "Classes, forest": classes | {"models": "forest"},
        "Classes, logistic": classes | {"models": "logistic"},
        "Classes, elastic net": classes | {"models": "elastic-net-logistic"},
        "Centre identification, two shuffles": {"kind": "centre-identification", "permutations": 2},
        "Divergence, two shuffles": {"kind": "divergence", "permutations": 2},
    }
    for name, keys in kinds.items():
        cell = make_cell(x, centres, **keys)
        yield name, lambda cell=cell: list(cell.setup.experiment.evaluate(cell))
    validator = Validator(make_cell(x, centres, **timed))
    yield "The model in full", lambda: list(model_rows(validator, None))
    yield "Its curves", lambda: list(cross_validated_curves(validator))
    yield "Its test at new centres", lambda: list(HeldOutCentres(validator).rows())


def works(size):
    data = cohort(*size)
    yield from harmonizations(*data[:2])
    yield from experiments(*data)


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    (n, p, _), (big_n, big_p, _) = SIZES
    print(
        f"\n### Small and large tables\n\n| Work | {n} × {p}, s | {big_n:,} × {big_p}, s | Per value, large "
        f"/ small |"
    )
    print("|---|--:|--:|--:|")
    for (name, small), (_, large) in zip(*map(works, SIZES), strict=True):
        few, many = best_of(small, repeats=2), best_of(large, repeats=1)
        print(f"| {name} | {few:.2g} | {many:.3g} | {many / few * n * p / big_n / big_p:.2f} |", flush=True)
