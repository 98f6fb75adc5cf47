"""One evaluation as a Spark worker receives and runs it. Only the worker imports the numerical code."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from glob import escape
from typing import cast

import numpy as np
import pandas as pd

from radlake.errors import Refusal
from radlake.keys import NONE, digest
from radlake.models.cells import Cell, Selected, Setup, Subjects
from radlake.models.families import matching
from radlake.models.options import CentreIdentification, Divergence, OutcomeExperiment
from radlake.models.recipe import Block
from radlake.models.resampling import Row
from radlake.stages.harmonize.cells import unpack

ALGORITHM = 2
"""Raise this when a change to the models or to harmonization changes what a cell computes."""

_PLANNING_KEYS = {
    *(
        "name",
        "protocol",
        "subgroup",
        "cohorts",
        "combine",
        "baselines",
        "train_centres",
        "rank_tests",
        "rank_by",
    ),
    *(
        "sequences",
        "phases",
        "regions",
        "normalizations",
        "discretizations",
        "harmonizations",
        "protect_outcome",
    ),
}
"""Keys that only decide which cells there are, and so do not belong in a cell's own key."""


@dataclass(frozen=True)
class Source:
    """The vectors of one normalization and discretization.

    Attributes:
        keys: For each block, the key of each row's vector.
        names: The feature names behind each `names_key`.
    """

    blocks: tuple[Block, ...]
    keys: list[list[str]]
    names: Mapping[str, tuple[str, ...]]


@dataclass(frozen=True, eq=False)
class Task:
    """An evaluation.

    Attributes:
        role: As in `experiment_cells`.
        sources: The vectors that it reads: those of every normalization for stability, none for a baseline
            without features, and otherwise one source under an empty name.
        selections: The signatures whose stability is judged.
    """

    role: str
    setup: Setup
    subjects: Subjects
    sources: Mapping[str, Source]
    selections: tuple[Selected, ...] = ()

    @cached_property
    def key(self) -> str:
        """Hash of everything that the result depends on."""
        setup = self.setup
        unused = _PLANNING_KEYS if self.role == "stability" else {*_PLANNING_KEYS, "stability"}
        settings = (
            setup.settings.key_fields(without=("methods", "held_out_folds"))
            if self.subjects.batches
            else None
        )
        method = (setup.protocol, setup.harmonization, setup.metric, setup.seed, setup.train_centre, settings)
        vectors = {
            name: ([(b.sequence, b.phase, b.region) for b in each.blocks], each.keys)
            for name, each in self.sources.items()
        }
        experiment = setup.experiment.key_fields(without=tuple(unused))
        selections = [
            (s.normalization, s.harmonization, s.final, sorted(s.by_fold.items())) for s in self.selections
        ]
        return digest(
            "evaluation", ALGORITHM, self.role, experiment, method, self.subjects.key, vectors, selections
        )

    def vector_keys(self) -> list[str]:
        """List the rows of `vectors` that it reads."""
        return [key for source in self.sources.values() for keys in source.keys for key in keys]


def evaluate(task: Task, vectors: pd.DataFrame) -> Iterator[Row]:
    """Yield a task's rows of `evaluations`; a refusal becomes a failure row."""
    try:
        rows = list(_results(task, vectors))
    except Refusal as refusal:
        rows = [{"part": "failure", "note": str(refusal)}]
    people = dict(zip(task.subjects.covariates.index, task.subjects.person_ids, strict=True))
    read = [keys for source in task.sources.values() for keys in source.keys]
    for place, scan in enumerate(people):
        rows.append({"part": "subject", "scan_id": scan, "vector_keys": [keys[place] for keys in read]})
    for row in rows:
        yield row | {"key": task.key, "person_id": people.get(row.get("scan_id"))}


def _results(task: Task, vectors: pd.DataFrame) -> Iterator[Row]:
    from radlake.models.divergence import compare_volumes, evaluate_divergence
    from radlake.models.identification import evaluate_identification
    from radlake.models.prediction import evaluate_prediction
    from radlake.models.stability import evaluate_stability
    from radlake.models.validation import Validator

    experiment = task.setup.experiment
    cells = {name: _cell(task, source, vectors) for name, source in task.sources.items()}
    if task.role == "stability":
        return evaluate_stability(cells, task.selections)
    cell = cells.get("") or Cell(task.setup, task.subjects, (), task.subjects.covariates[[]])
    if task.role == "volumes":
        return compare_volumes(cell)
    if task.role == "model":
        recipe = Validator(cell).recipe()
        return iter([{"part": "recipe", "model": experiment.model_names()[0], "recipe": recipe.to_json()}])
    if isinstance(experiment, Divergence):
        return evaluate_divergence(cell)
    if isinstance(experiment, CentreIdentification):
        return evaluate_identification(cell)
    rows = evaluate_prediction(_on_log_volumes(cell) if task.role == "volume" else cell)
    return rows if task.role == "cell" else (row for row in rows if row["part"] in ("score", "centre_score"))


def _cell(task: Task, source: Source, vectors: pd.DataFrame) -> Cell:
    index = task.subjects.covariates.index
    lists = {key: list(names) for key, names in source.names.items()}
    blocks, tables = [], []
    for block, keys in zip(source.blocks, source.keys, strict=True):
        table = unpack(vectors, pd.Series(keys, index), lists)
        # A feature that only some centres deliver would stand for the centre.
        delivered = [set(lists[key]) for key in vectors.loc[vectors["key"].isin(keys), "names_key"].unique()]
        names = _wanted(task, [name for name in table.columns if all(name in each for each in delivered)])
        tables.append(table[names].add_prefix(block.prefix))
        blocks.append(replace(block, features=tuple(tables[-1].columns)))
    features = pd.concat(tables, axis="columns")
    values = np.where(np.isfinite(features), features, np.nan)
    return Cell(task.setup, task.subjects, tuple(blocks), pd.DataFrame(values, index, features.columns))


def _wanted(task: Task, names: list[str]) -> list[str]:
    experiment = task.setup.experiment
    if task.role in ("volume", "volumes"):
        volumes = [name for pattern in experiment.volume_feature for name in matching(names, [pattern])]
        if not volumes:
            raise Refusal(
                "no feature gives the region's volume; extract shape features, or set volume_feature"
            )
        return volumes[:1]
    # A feature table may hold the outcome as one of its columns.
    unwanted = set(
        matching(names, [*experiment.exclude_features, *map(escape, experiment.outcome_columns())])
    )
    if wanted := [name for name in matching(names, experiment.features) if name not in unwanted]:
        return wanted
    raise Refusal(
        f"none of the {len(names)} features that all scans have is wanted; see features and exclude_features"
    )


def _on_log_volumes(cell: Cell) -> Cell:
    """Make the logarithms of the features the only predictors."""
    logs = np.log(cell.features.where(cell.features > 0))
    experiment = cast(OutcomeExperiment, cell.setup.experiment).model_copy(update={"clinical": tuple(logs)})
    subjects = replace(cell.subjects, covariates=cell.subjects.covariates.join(logs))
    return Cell(
        replace(cell.setup, experiment=experiment, harmonization=NONE), subjects, (), cell.features[[]]
    )
