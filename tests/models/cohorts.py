"""Synthetic cells for testing experiments without Spark."""

import numpy as np
import pandas as pd
from pydantic import TypeAdapter

from radlake.harmonize.options import Harmonization
from radlake.models.cells import STATUS, CellData, Setup, Subjects
from radlake.models.kinds import Experiment
from radlake.models.recipe import Block
from radlake.models.rows import ScoreRow

METRICS = {"survival": "c_index", "classification": "auc", "centre-identification": "balanced_accuracy"}


def noise(rng, shape, kind="gaussian"):
    draws = {
        "gaussian": rng.normal,
        "log-normal": rng.lognormal,
        "integer": lambda size: rng.poisson(3, size),
    }
    return draws[kind](size=shape).astype(float)


def survival(rng, log_hazard):
    """Exponential times in whole days, so that some are tied, about a quarter of them censored."""
    death, end = rng.exponential(300 * np.exp(-log_hazard)), rng.exponential(900, len(log_hazard))
    return np.ceil(np.minimum(death, end)), death <= end


def make_cell(
    values, centres, *, time=None, classes=None, people=None, covariates=None, protocol="nested",
    harmonization="none", train_centre=None, metric=None, seed=0, **keys,
):  # fmt: skip
    """Make a cell of the experiment that `keys` describe; with `time`, a survival one."""
    kind = keys.pop("kind", "classification" if time is None else "survival")
    outcome = {"survival": {"time": "t", "event": "e"}, "classification": {"target": "y"}}.get(kind, {})
    experiment = TypeAdapter(Experiment).validate_python(
        {"name": "x", "kind": kind, "bootstraps": 200, **outcome, **keys}
    )
    centres = np.array([f"c{centre}" for centre in centres])
    labels, classes = np.unique(centres if classes is None else classes, return_inverse=True)
    index = pd.Index([f"scan{row:05}" for row in range(len(values))])
    table = pd.DataFrame({"centre": centres.astype(object), **(covariates or {})}, index)
    subjects = Subjects(
        table,
        ("centre",),
        tuple(f"p{person:05}" for person in (range(len(values)) if people is None else people)),
        centres,
        classes,
        tuple(map(str, labels)) if time is None else STATUS,
        np.empty(0) if time is None else time,
    )
    features = pd.DataFrame(values, index)
    features.columns = [f"original_{'glcm' if j % 2 else 'firstorder'}_F{j}" for j in features.columns]
    metric = metric or METRICS.get(kind, "share_similar")
    setup = Setup(experiment, protocol, harmonization, Harmonization(), metric, seed, train_centre)
    return CellData(setup, subjects, (Block("T1w", "none", "tumour", "", tuple(features.columns)),), features)


def scores(rows):
    """Index the primary model's scores by metric."""
    return {row.metric: vars(row) for row in reversed(only(rows, ScoreRow))}


def only(rows, kind):
    return [row for row in rows if isinstance(row, kind)]
