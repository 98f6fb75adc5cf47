"""Compiles the demo's kernels in a second process, while the first writes the scans and starts Spark.

The demo is usually a machine's first run. Whatever this process leaves undone, the workers compile.
"""

import gc

import numpy as np
import pandas as pd

from radlake.features.ahead import compile_ahead
from radlake.harmonize.diagnostics import diagnose
from radlake.harmonize.methods import fit_harmonization
from radlake.models.concordance import Pairs
from radlake.models.cox import fit_cox
from radlake.models.forests import fit_forest
from radlake.resources import locate
from radlake.study.file import load_study

N_PEOPLE = 60


def compile_kernels() -> None:
    """Run each of the demo's methods on a little noise, in the order in which the stages need them."""
    study, rng = load_study(locate("conf") / "demo.yaml"), np.random.default_rng(0)
    compile_ahead(study.extraction.load_params())

    values, people = rng.normal(size=(N_PEOPLE, 4)), np.arange(N_PEOPLE)
    features = pd.DataFrame(values, people.astype(str), list("abcd"))
    variables = {"person_id": features.index, "centre": people % 3, "age": people, "sex": people % 2}
    covariates = pd.DataFrame(variables, features.index)
    for label in study.harmonization.labels():
        fitted = fit_harmonization(label, study.harmonization, features, covariates, seed=0)
        diagnose(fitted, study.harmonization, features, covariates, seed=0)

    time, event = np.arange(1, N_PEOPLE + 1, dtype=np.float64), people % 2 == 0
    fit_cox(values, time, event)
    pairs = Pairs.of(time, event, rng.normal(size=N_PEOPLE), np.zeros(N_PEOPLE, np.int64))
    pairs.concordance(np.ones((N_PEOPLE, 2)), people)
    fit_forest(values, people % 3, n_classes=3, trees=2, rng=rng)


if __name__ == "__main__":
    gc.disable()  # It lives for seconds, and holds no large array.
    compile_kernels()
