"""Lines up a lake's visits with the blocks that a model reads, and scores them."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import pandas as pd

from radlake.evaluate.subjects import eligible
from radlake.packed import unpack
from radlake.predict.bundle import Bundle
from radlake.predict.scoring import NOTE, REASON, score
from radlake.predict.variables import covariates_of
from radlake.study.study import Study

Names = Mapping[str, Sequence[str]]
"""The feature names behind each `names_key`."""


@dataclass(frozen=True)
class Visit:
    """A row of `visits_query`.

    Attributes:
        scan_id: The first scan that the model reads.
        vectors: The key of each block's vector; None where the visit has no such features.
        variables: For each block, its scan's variables as JSON.
        key: Hash of all that the visit's score depends on.
    """

    scan_id: str
    person_id: str
    centre: str
    subject: str
    visit: str
    vectors: list[str | None]
    variables: list[str]
    in_training: bool
    key: str


@dataclass(frozen=True)
class Scoring:
    """A task: some visits, for one of a job's models."""

    model: int
    visits: list[Visit]


@dataclass(frozen=True, kw_only=True)
class Prediction:
    """A row of `predictions`."""

    table: ClassVar[str] = "predictions"

    experiment: str
    cohort: str
    sequence: str
    phase: str
    region: str
    centre: str
    subject: str
    visit: str
    in_training: bool
    scan_id: str
    person_id: str
    model_key: str
    key: str
    note: str | None
    reason: str | None
    risk: float | None = None
    horizons: list[float] | None = None
    survival: list[float] | None = None
    class_name: str | None = None
    probability: float | None = None


ALGORITHM = 2
"""Raise it when a change moves any score, or adds one."""


def members_of(study: Study, bundle: Bundle, cohort: pd.DataFrame) -> pd.DataFrame:
    """Return the scans in a model's subgroup and cohort: `scan_id`, then the variables that it reads."""
    (experiment,) = (each for each in study.experiments if each.name == bundle.summary.experiment)
    cohorts = eligible(experiment, study.harmonization, cohort)["cohort"]
    if experiment.cohorts:
        name = bundle.summary.cohort
        own = [each for each in cohorts.unique() if name == each or name.startswith(f"{each}, trained at ")]
        cohorts = cohorts[cohorts.isin(own)]
    variables = cohort.reindex(index=cohorts.index, columns=bundle.recipe.variables())
    # SQL ignores the case of a column's name, so the variables go by their positions.
    return (
        variables.set_axis([f"v{n}" for n in range(variables.shape[1])], axis=1)
        .rename_axis("scan_id")
        .reset_index()
    )


def visits_query(bundle: Bundle) -> tuple[str, dict[str, object]]:
    """Return the query, over a table `members`, for the visits that have any of a model's features."""
    summary, positions = bundle.summary, range(len(bundle.blocks))
    variables = ", ".join(f"v{n}" for n in range(len(bundle.recipe.variables())))
    vectors = ", ".join(f"max(key) FILTER (position = {n})" for n in positions)
    own = ", ".join(
        f"coalesce(max(given) FILTER (position = {n}), min_by(given, position))" for n in positions
    )
    query = f"""
        SELECT *,
          person_id IN (SELECT person_id FROM result_subjects WHERE result_key = $result) AS in_training,
          digest(json_array({ALGORITHM}, $model::VARCHAR, scan_id, vectors, variables)) AS key
        FROM (
          SELECT min_by(scan_id, position) AS scan_id, person_id, centre, subject, visit,
            [{vectors}] AS vectors, [{own}] AS variables
          FROM (
            SELECT scan_id, position, key, CAST(json_array({variables}) AS VARCHAR) AS given FROM raw_vectors
            JOIN (SELECT unnest($blocks, recursive := true)) USING (sequence, phase, region)
            JOIN members USING (scan_id)
            WHERE normalization = $normalization AND discretization = $discretization
          ) JOIN scans USING (scan_id) GROUP BY ALL
        )
    """
    blocks = [
        {"sequence": each.sequence, "phase": each.phase, "region": each.region, "position": position}
        for position, each in enumerate(bundle.blocks)
    ]
    cell = {"normalization": summary.normalization, "discretization": summary.discretization}
    return query, {"blocks": blocks, "result": summary.result_key, "model": bundle.key, **cell}


def covariates_in(bundle: Bundle, visits: Sequence[Visit]) -> pd.DataFrame:
    """Return the visits' variables as the recipe expects them, a row for each."""
    names, by_block = bundle.recipe.variables(), zip(*(visit.variables for visit in visits), strict=True)
    return covariates_of(bundle, [pd.DataFrame(map(json.loads, own), columns=names) for own in by_block])


def features_in(bundle: Bundle, visits: Sequence[Visit], vectors: pd.DataFrame, names: Names) -> pd.DataFrame:
    """Return the visits' features, a row for each; any that a delivery lacks are missing."""
    tables, by_block = [], pd.DataFrame([visit.vectors for visit in visits])
    for block, (_, keys) in zip(bundle.blocks, by_block.items(), strict=True):
        held = unpack(vectors, keys.dropna(), names) if keys.notna().any() else pd.DataFrame()
        tables.append(held.add_prefix(block.prefix).reindex(index=keys.index, columns=list(block.features)))
    return pd.concat(tables, axis="columns")


def score_visits(
    bundles: Sequence[Bundle], names: Names, task: Scoring, vectors: pd.DataFrame
) -> Iterator[Prediction]:
    """Yield a row for each visit; for a classifier, one for each class."""
    bundle, visits = bundles[task.model], task.visits
    scores, remarks = score(
        bundle, features_in(bundle, visits, vectors, names), covariates_in(bundle, visits)
    )
    model: dict[str, Any] = bundle.summary.place | {"model_key": bundle.origin}
    for visit, values, note, reason in zip(
        visits, scores.tolist(), remarks[NOTE], remarks[REASON], strict=True
    ):
        about = {name: value for name, value in vars(visit).items() if name not in ("vectors", "variables")}
        row = partial(Prediction, **model, **about, note=note, reason=reason)
        if reason:
            yield row()
        elif bundle.summary.kind == "survival":
            yield row(risk=values[0], horizons=list(bundle.recipe.horizons), survival=values[1:])
        else:
            for name, value in zip(bundle.recipe.outputs, values, strict=True):
                yield row(class_name=name, probability=value)
