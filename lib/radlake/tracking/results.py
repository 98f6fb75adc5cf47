"""Arranges the lake's results as runs: a parent for each experiment, and a child for each compared method."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pandas as pd

from radlake.keys import NONE, digest
from radlake.models.options import TEST
from radlake.report.answers import Answer, read_answers
from radlake.report.facts import METHOD, PLACE, where
from radlake.report.queries import QUERIES
from radlake.report.robustness import ALL, shares
from radlake.report.source import Source
from radlake.report.spreadsheets import csv_bytes
from radlake.report.wording import NO_EXPERIMENT, place_name
from radlake.study.shareable import shareable_yaml
from radlake.study.study import Study
from radlake.tracking.runs import RESULTS_TAG, SUMMARY_TAG, Run

DIAGNOSTICS = NO_EXPERIMENT
"""The parent run of a study that harmonizes but has no experiment."""

_SUMMARIES = ("results", "ranking", "recommendations", "baselines")

_METHOD = [*PLACE, *METHOD]
_CHILD = ["protocol", "cohort", *_METHOD]
_RANKED = [
    *("place", "gain", "gain_ci_low", "gain_ci_high", "clinical_gain", "ranking_score", "merit"),
    *("corrected_value", "corrected_ci_low", "corrected_ci_high", "centre_signal", "robust_share"),
]
_OF_THE_RECOMMENDED = [
    *("new_centre_value", "new_centre_drop", "new_centre_drop_ci_low", "new_centre_drop_ci_high"),
    *("worst_centre_value", "worst_centre_drop", "calibration_ratio"),
]
_MAX_NOTE = 8_000

_Effects = dict[Any, dict[str, float]]


def parent_runs(study: Study, lake: Source) -> Iterator[Run]:
    """Yield the runs that the lake's current results call for."""
    effects, settings = _effects(lake), {"study.yaml": shareable_yaml(study)}
    answers = read_answers(lake)
    whole = {view: lake.sql(f"FROM {view} ORDER BY ALL") for view in (*_SUMMARIES, "signatures", "test_sets")}
    for experiment in study.experiments:
        views = {view: where(rows, experiment=experiment.name) for view, rows in whole.items()}
        if not views["results"].empty:
            yield Run(
                key=digest("experiment", experiment.name, experiment.kind),
                name=experiment.name,
                params={"experiment": experiment.name, "kind": experiment.kind},
                tags={"protocol": ", ".join(experiment.protocols(study.protocol))}
                | _note(answers, experiment.name),
                artifacts=settings | {f"{view}.csv": csv_bytes(views[view]).decode() for view in _SUMMARIES},
                children=tuple(_children(views, effects, answers)),
            )
    if effects and not study.experiments:
        # Each delivery moves these counts, so a method keeps one run, whose metrics have a history.
        methods = [(dict(zip(_METHOD, method, strict=True)), metrics) for method, metrics in effects.items()]
        children = [Run(digest(each), _name(DIAGNOSTICS, each), each, metrics) for each, metrics in methods]
        yield Run(
            digest(DIAGNOSTICS),
            DIAGNOSTICS,
            tags=_note(answers, DIAGNOSTICS),
            artifacts=settings,
            children=tuple(children),
        )


def _note(answers: Sequence[Answer], experiment: str, **own: str) -> dict[str, str]:
    """Put the answers in a run's description, which MLflow shows as Markdown."""
    paragraphs = [
        f"**{_plain(each.place)}{f' ({each.protocol})' * (each.protocol != 'nested')}:** "
        + _plain(" ".join([each.sentence, *each.remarks]))
        for each in answers
        if each.experiment == experiment and all(getattr(each, name) == value for name, value in own.items())
    ]
    return {SUMMARY_TAG: "\n\n".join(paragraphs)[:_MAX_NOTE]}


def _plain(text: str) -> str:
    """Keep users' names from being read as Markdown or HTML."""
    return re.sub(r"([\\`*_\[\]<>#|~!&$])", r"\\\1", text)


def _children(views: dict[str, pd.DataFrame], effects: _Effects, answers: Sequence[Answer]) -> Iterator[Run]:
    ranking = views["ranking"].set_index(_CHILD)
    ranks = ranking[_RANKED].astype(float).to_dict("index")
    standing = (
        ranking["told_apart"].map({True: "behind", False: "tied"}).where(ranking["place"] > 1, "recommended")
    )
    chosen = views["recommendations"].set_index(_CHILD).to_dict("index")
    signatures = dict(list(views["signatures"].groupby(_CHILD)))
    tested = (
        views["test_sets"]
        .set_index(_CHILD)[["n_subjects", "n_models_scored"]]
        .add_suffix(TEST)
        .to_dict("index")
    )
    for child, rows in views["results"].groupby(_CHILD):
        first, keys = rows.iloc[0], sorted(set(rows["result_key"]))
        params = {name: str(first[name]) for name in ["experiment", "kind", *_CHILD]}
        params["discretization"] = ", ".join(sorted(set(rows["discretization"])))
        metrics = _scores(rows) | ranks.get(child, {}) | tested.get(child, {}) | effects.get(child[2:], {})
        tags = {
            "protocol": params["protocol"],
            RESULTS_TAG: ",".join(keys),
            "standing": str(standing.get(child, "")),
        }
        if best := chosen.get(child):
            metrics |= {name: best[name] for name in _OF_THE_RECOMMENDED}
            tags |= _note(
                answers, params["experiment"], protocol=params["protocol"], place=place_name(params)
            )
        tags = {SUMMARY_TAG: "", "new_centre": (best and best["new_centre"]) or ""} | tags
        yield Run(
            key=digest(params, keys),
            name=_name(params["experiment"], params),
            params=params,
            metrics={name: float(value) for name, value in metrics.items() if pd.notna(value)},
            tags=tags,
            artifacts={"signature.csv": csv_bytes(signatures[child]).decode()} if child in signatures else {},
        )


def _scores(rows: pd.DataFrame) -> dict[str, float]:
    """Average over discretizations. The primary model's metrics go by their plain names."""
    primary = rows["model"].isin(rows.loc[rows["is_primary"], "model"])
    names = rows["metric"].where(primary, rows["model"] + "_" + rows["metric"])
    means = rows[["value", "ci_low", "ci_high"]].astype(float).groupby(names).mean()
    scores = {"n_subjects": rows["n_subjects"][~rows["metric"].str.endswith(TEST)].max(), **means["value"]}
    for bound in ("ci_low", "ci_high"):
        scores |= means[bound].add_suffix(f"_{bound}").to_dict()
    if rows["discretization"].nunique() > 1:
        scores |= {f"{r.metric}_{r.discretization}": r.value for r in rows[rows["is_primary"]].itertuples()}
    return scores


def _effects(lake: Source) -> _Effects:
    """Each method's counts of features with a batch effect and its robust shares, over discretizations."""
    table = lake.sql("SELECT * FROM batch_effects ORDER BY ALL")
    counts = [column for column in table.columns if column.startswith("n_")]
    means = table.astype(dict.fromkeys(counts, float)).groupby([*_METHOD, "batch_variable"])[counts].mean()
    effects: _Effects = {}
    for (*method, variable), row in means.iterrows():
        effects.setdefault(tuple(method), {}).update(row.dropna().add_suffix(f"_{variable}").to_dict())
    for share in shares(lake.sql(QUERIES["robustness"])).to_dict("records"):
        part = "" if share["by"] == ALL else f"_{share['by']}_{share['level']}"
        own = effects.setdefault(tuple(share[name] for name in _METHOD), {})
        own[f"robust_{share['source']}{part}"] = share["share"]
    return effects


def _name(experiment: str, params: Mapping[str, str]) -> str:
    place = " ".join(params[part] for part in PLACE if params[part] != NONE)
    usual = {"cohort": "all", "protocol": "nested"}
    unusual = [params[key] for key, value in usual.items() if params.get(key, value) != value]
    return " · ".join(filter(None, [experiment, place, *(params[part] for part in METHOD), *unusual]))
