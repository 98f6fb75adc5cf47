"""Logs the lake's results to MLflow: a parent run per experiment, and a child per compared method."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from typing import Any

import pandas as pd

from radlake import storage
from radlake.keys import NONE, digest
from radlake.lake.export import CELL
from radlake.lake.reader import Lake
from radlake.lake.spreadsheets import csv_bytes
from radlake.stages.context import Context
from radlake.study.shareable import shareable_yaml
from radlake.tracking import store
from radlake.tracking.runs import RESULTS_TAG, Run
from radlake.tracking.tracker import Tracker, TrackingFailure, connect

LOGGED_FILE = "mlflow-logged.json"
DIAGNOSTICS = "batch-effects"
"""The parent run of a study that harmonizes but has no experiment."""

_READ = ("vectors", "current_vectors", "feature_names", "scans", "clinical_history", "evaluations")
_METHOD = [column for column in CELL if column != "discretization"]
_CHILD = ["protocol", "cohort", *_METHOD]
_RANKED = [
    "place",
    "gain",
    "gain_ci_low",
    "gain_ci_high",
    "corrected_value",
    "clinical_gain",
    "ranking_score",
]
_SUMMARIES = ("results", "ranking", "recommendations", "baselines")


def run(context: Context) -> None:
    """Bring MLflow into line with the lake."""
    lake = context.lake
    parents = list(_parents(context))
    withdrawn = sorted(row["result_key"] for row in lake.rows("SELECT result_key FROM withdrawn_results"))
    # Without results, the runs of earlier ones must still be marked as superseded.
    if parents or withdrawn or storage.exists(f"{lake.uri}/{LOGGED_FILE}"):
        versions = lake.versions(_READ)
        log_once(
            context,
            "runs",
            digest(parents, withdrawn),
            lambda tracker: tracker.sync(parents, versions=versions, withdrawn=set(withdrawn)),
        )


def log_once(context: Context, what: str, key: str, log: Callable[[Tracker], None]) -> None:
    """Call `log` unless this content already reached this store; after a failure the next run tries again.

    MLflow takes seconds to import, so a run with nothing new leaves it alone.
    """
    study, file = context.study, f"{context.lake.uri}/{LOGGED_FILE}"
    uri, database = store.tracking_uri(study), store.own_database(study)
    if uri is None:
        context.say(f"MLflow: the {what} were not logged. A lake on S3 needs mlflow.tracking_uri.")
        return
    intact = storage.exists(file) and (database is None or database.exists())
    logged, stamp = json.loads(storage.read_bytes(file)) if intact else {}, digest(uri, key)
    if logged.get(what) == stamp:
        return
    try:
        with context.console.status(f"Logging {what} to MLflow"), connect(study) as tracker:
            log(tracker)
    except TrackingFailure as failure:
        context.say(
            f"MLflow: the {what} were not logged ({failure}). The lake has them; the next run catches up."
        )
    else:
        storage.write_bytes(file, json.dumps(logged | {what: stamp}).encode())


def _parents(context: Context) -> Iterator[Run]:
    lake, study = context.lake, context.study
    effects, settings = _effects(lake), {"study.yaml": shareable_yaml(study)}
    for experiment in study.experiments:
        views = {
            view: lake.sql(f"SELECT * FROM {view} WHERE experiment = ? ORDER BY ALL", [experiment.name])
            for view in (*_SUMMARIES, "signatures")
        }
        if not views["results"].empty:
            yield Run(
                key=digest("experiment", experiment.name, experiment.kind),
                name=experiment.name,
                params={"experiment": experiment.name, "kind": experiment.kind},
                tags={"protocol": ", ".join(experiment.protocols(study.protocol))},
                artifacts=settings | {f"{view}.csv": csv_bytes(views[view]).decode() for view in _SUMMARIES},
                children=tuple(_children(views, effects)),
            )
    if effects and not study.experiments:
        children = [
            Run(
                digest(method, metrics),
                _name(params := dict(zip(_METHOD, method, strict=True))),
                params,
                metrics,
            )
            for method, metrics in effects.items()
        ]
        yield Run(digest(DIAGNOSTICS), DIAGNOSTICS, artifacts=settings, children=tuple(children))


def _children(views: dict[str, pd.DataFrame], effects: dict[Any, dict[str, float]]) -> Iterator[Run]:
    ranks = views["ranking"].set_index(_CHILD)[_RANKED].astype(float).to_dict("index")
    signatures = dict(list(views["signatures"].groupby(_CHILD)))
    for child, rows in views["results"].groupby(_CHILD):
        first, keys = rows.iloc[0], sorted(set(rows["result_key"]))
        params = {name: str(first[name]) for name in ["experiment", "kind", *_CHILD]}
        params["discretization"] = ", ".join(sorted(set(rows["discretization"])))
        metrics = _scores(rows) | ranks.get(child, {}) | effects.get(child[2:], {})
        yield Run(
            key=digest(params, keys),
            name=_name(params),
            params=params,
            metrics={name: float(value) for name, value in metrics.items() if pd.notna(value)},
            tags={"protocol": params["protocol"], RESULTS_TAG: ",".join(keys)},
            artifacts={"signature.csv": csv_bytes(signatures[child]).decode()} if child in signatures else {},
        )


def _scores(rows: pd.DataFrame) -> dict[str, float]:
    """Average over discretizations. The primary model's metrics go by their plain names."""
    primary = rows["model"].isin(rows.loc[rows["is_primary"], "model"])
    names = rows["metric"].where(primary, rows["model"] + "_" + rows["metric"])
    means = rows[["value", "ci_low", "ci_high"]].astype(float).groupby(names).mean()
    scores = {"n_subjects": rows["n_subjects"].max(), **means["value"]}
    for bound in ("ci_low", "ci_high"):
        scores |= means[bound].add_suffix(f"_{bound}").to_dict()
    if rows["discretization"].nunique() > 1:
        scores |= {f"{r.metric}_{r.discretization}": r.value for r in rows[rows["is_primary"]].itertuples()}
    return scores


def _effects(lake: Lake) -> dict[Any, dict[str, float]]:
    """Each method's counts of features with a batch effect, averaged over discretizations."""
    table = lake.sql("SELECT * FROM batch_effects ORDER BY ALL")
    counts = [column for column in table.columns if column.startswith("n_")]
    means = table.astype(dict.fromkeys(counts, float)).groupby([*_METHOD, "batch_variable"])[counts].mean()
    effects: dict[Any, dict[str, float]] = {}
    for (*method, variable), row in means.iterrows():
        effects.setdefault(tuple(method), {}).update(row.dropna().add_suffix(f"_{variable}").to_dict())
    return effects


def _name(params: dict[str, str]) -> str:
    place = [params[part] for part in ("sequence", "phase", "region") if params[part] != NONE]
    parts = [" ".join(place), params["normalization"], params["harmonization"]]
    unusual = [
        params[key]
        for key, usual in (("cohort", "all"), ("protocol", "nested"))
        if params.get(key, usual) != usual
    ]
    return " · ".join(parts + unusual)
