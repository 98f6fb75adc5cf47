"""Scores the lake's scans into `predictions`, from the features that extraction stored."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import pandas as pd

from radlake.errors import RadlakeError
from radlake.keys import digest
from radlake.lake.models import current_models, read_bundle, select
from radlake.lake.record import Record
from radlake.predict.bundle import Bundle
from radlake.predict.scoring import REASON, batch_labels, score
from radlake.stages import models
from radlake.stages.context import Context, Group, Row
from radlake.stages.harmonize.scoring import SCANS_PER_PASS as SCANS_PER_TASK
from radlake.stages.visits import Roster, Visits, training_people

TABLE = "predictions"
ALGORITHM = 1
"""Raise it when a change moves any score."""

_AMONG = "IN (SELECT unnest(?::VARCHAR[]))"


@dataclass(frozen=True, eq=False)
class _Task:
    """Some visits, and the columns of their rows that are known before scoring."""

    bundle: Bundle
    visits: Visits
    rows: pd.DataFrame


@dataclass(frozen=True)
class Scored:
    """What a call did.

    Attributes:
        model_keys: The `model_key` of the models that it used.
        newly_refused: How many visits it refused that had no such row before.
    """

    model_keys: list[str]
    newly_refused: int


def run(context: Context, record: Record, wanted: Mapping[str, str | None]) -> Scored:
    """Score the visits that have no current row, and drop the rows that are out of date.

    Args:
        wanted: Narrows the models by experiment, cohort, sequence, phase and region.
    """
    lake = context.lake
    if not record.is_current(context.study, "harmonize"):
        raise RadlakeError("The lake's features are not up to date; use `radlake run`, then predict.")
    models.update(context)
    roster, groups, keys, origins = Roster(context.study, lake), [], [], []
    for listed in (chosen := select(lake, wanted)):
        bundle = read_bundle(lake, listed.key)
        visits = roster.visits(bundle)
        rows = _planned(context, bundle, visits)
        due = rows.index[rows["key"].isin(lake.missing(TABLE, rows["key"]))]
        for start in range(0, len(due), SCANS_PER_TASK):
            share = visits.take(due[start : start + SCANS_PER_TASK])
            task = _Task(bundle, share, rows.loc[share.about.index])
            groups.append(Group(task, share.stored_keys()))
        keys += rows["key"].tolist()
        origins.append(bundle.origin)
    context.aggregate(TABLE, groups, _score, label="Scoring")
    others = [read_bundle(lake, each.key).origin for each in current_models(lake) if each not in chosen]
    context.publish(
        TABLE, lake.rows(f"FROM {TABLE} WHERE key {_AMONG} OR model_key {_AMONG}", [keys, others])
    )
    new = [key for group in groups for key in group.task.rows["key"]]
    refused = lake.rows(f"SELECT DISTINCT key FROM {TABLE} WHERE reason IS NOT NULL AND key {_AMONG}", [new])
    return Scored(origins, len(refused))


def _planned(context: Context, bundle: Bundle, visits: Visits) -> pd.DataFrame:
    """Key each visit by all that its score depends on. An enrolment enters its own level's keys alone."""
    enrolled = {(each.variable, each.level): each.key for each in bundle.enrolments}
    enrolments = [
        [enrolled.get((block.prefix + variable, level)) for level in labels]
        for block in bundle.blocks
        for variable, labels in batch_labels(block, visits.covariates).items()
    ]
    tables = (visits.about, visits.vector_keys, visits.covariates)
    columns = [*(column.tolist() for table in tables for _, column in table.items()), *enrolments]
    origin, trained = bundle.origin, training_people(context.lake, bundle)
    return visits.about.assign(
        **bundle.summary.place,
        in_training=visits.about["person_id"].isin(trained),
        model_key=origin,
        key=[digest(ALGORITHM, origin, inputs) for inputs in zip(*columns, strict=True)],
    )


def _score(task: _Task, vectors: pd.DataFrame) -> Iterator[Row]:
    recipe, visits = task.bundle.recipe, task.visits
    scores, remarks = score(task.bundle, visits.features(recipe.transform.blocks, vectors), visits.covariates)
    for row, values in zip(task.rows.join(remarks).to_dict("records"), scores.tolist(), strict=True):
        known = {str(name): value for name, value in row.items()}
        if row[REASON]:
            yield known
        elif task.bundle.summary.kind == "survival":
            yield known | {"risk": values[0]}
        else:
            for name, value in zip(recipe.outputs, values, strict=True):
                yield known | {"class_name": name, "probability": value}
