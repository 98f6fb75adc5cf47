"""One evaluation as a Spark worker receives and runs it. Only the worker imports the numerical code."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from glob import escape
from typing import Literal, cast

import numpy as np
import pandas as pd

from radlake.errors import Refusal
from radlake.evaluate.inventory import Source
from radlake.keys import NONE, digest
from radlake.models.arrays import Floats
from radlake.models.cells import CellData, Selected, Setup, Subjects
from radlake.models.families import matching
from radlake.models.kinds import KINDS
from radlake.models.learners import LEARNERS
from radlake.models.options import BaseExperiment, OutcomeExperiment
from radlake.models.recipe import Recipe
from radlake.models.rows import ResultRow, ScanRow, ScoreRow, StatusRow
from radlake.packed import unpack
from radlake.robustness.repeats import Group, Repeats

ALGORITHM = 4
"""Raise this when a change to validation or scoring changes what a cell computes."""

_PLANNING_KEYS = (
    *("name", "protocol", "subgroup", "cohorts", "combine", "baselines", "train_centres", "rank_tests"),
    *("rank_by", "sequences", "phases", "regions", "normalizations", "discretizations", "harmonizations"),
    *("protect_outcome", "test"),
)
"""Keys that only decide which cells there are, and so do not belong in a cell's own key."""
_IBSI_VOLUMES = ("*morph_vol_approx", "*morph_volume")

Role = Literal[
    "cell",
    "clinical",
    "volume",
    "centre",
    "volumes",
    "stability",
    "model",
    "new_centre",
    "curves",
    "test",
    "clinical_model",
    "clinical_test",
]


@dataclass(frozen=True, eq=False)
class Evaluation:
    """What a worker computes in one go.

    Attributes:
        role: As in `experiment_cells`.
        sources: The vectors that it reads: those of every normalization for stability, none for a baseline
            without features, and otherwise one source.
        selections: The signatures whose stability is judged, or that curves need not select again.
        recipe: The stored model that is scored on a test set, whose rows `subjects` then are.
    """

    role: Role
    setup: Setup
    subjects: Subjects
    sources: tuple[Source, ...]
    selections: tuple[Selected, ...] = ()
    recipe: str = ""

    @cached_property
    def key(self) -> str:
        """Hash of everything that the result depends on. A user's method counts by its code, not its path."""
        setup, experiment = self.setup, self.setup.experiment
        unused = (*_PLANNING_KEYS, "models", *(() if self.role == "stability" else ["stability"]))
        models = [(label, LEARNERS.version(name)) for label, name in experiment.model_addresses().items()]
        kind = experiment.key_fields(without=unused), KINDS.version(experiment.kind), models
        settings = setup.settings.key_fields(without=("methods", "held_out_folds"))
        labels = [setup.harmonization, *(each.harmonization for each in self.selections)]
        methods = [(label, setup.settings.method(label).version) for label in labels]
        how = (
            setup.protocol,
            setup.metric,
            setup.seed,
            setup.train_centre,
            self.subjects.batches and settings,
        )
        vectors = [
            (each.normalization, [(b.sequence, b.phase, b.region) for b in each.blocks], each.vectors_key)
            for each in self.sources
        ]
        selections = [(s.normalization, s.final, sorted(s.by_fold.items())) for s in self.selections]
        return digest(
            "evaluation",
            ALGORITHM,
            self.role,
            kind,
            methods,
            how,
            self.subjects.key,
            vectors,
            selections,
            *(group.key for group in self.groups),
            *filter(None, [self.recipe]),
        )

    @property
    def groups(self) -> list[Group]:
        """The repeats that its predictors are judged on."""
        sources = self.sources if self.setup.experiment.robust_above() else ()
        return [group for source in sources for own in source.repeats for group in own]

    @property
    def repeat_keys(self) -> list[str]:
        """Their rows of `vectors`."""
        return [key for group in self.groups for key in group.vector_keys]

    @property
    def n_vectors(self) -> int:
        """How many rows of `vectors` it reads."""
        return sum(len(source.members) for source in self.sources) + len(self.repeat_keys)


@dataclass(frozen=True)
class Planned:
    """A row of the plan: an evaluation's key, its vectors' by source, block and scan, then its repeats'."""

    key: str
    vector_keys: list[str]


def evaluate(
    evaluations: Mapping[str, Evaluation], planned: Planned, vectors: pd.DataFrame
) -> list[ResultRow]:
    """Return the rows of one evaluation; a refusal is recorded in its status."""
    task = evaluations[planned.key]
    subjects = task.subjects
    n_own = len(planned.vector_keys) - len(task.repeat_keys)
    keys = np.array(planned.vector_keys[:n_own], object).reshape(-1, len(subjects))
    try:
        sourced = zip(task.sources, np.split(keys, len(task.sources) or 1), strict=False)
        cells = {each.normalization: _cell(task, each, own, vectors) for each, own in sourced}
        volume = _volume(task, keys, vectors) if task.role == "model" else None
        rows = [*_results(task, cells, volume), StatusRow()]
    except Refusal as refusal:
        rows = [StatusRow(failure=str(refusal))]
    scans = zip(subjects.person_ids, subjects.covariates.index, keys.T.tolist(), strict=True)
    repeats = [group.keys_by_person() for group in task.groups]
    for person, scan, read in scans:
        repeated = [key for own in repeats for key in own.get(person, ())]
        rows.append(ScanRow(person_id=person, scan_id=scan, vector_keys=[*read, *repeated]))
    return [replace(row, key=planned.key) for row in rows]


def volume_feature(experiment: BaseExperiment, names: list[str]) -> str | None:
    """Name the feature that holds the region's volume, if there is one."""
    patterns = (*experiment.volume_feature, *_IBSI_VOLUMES)
    return next((name for pattern in patterns for name in matching(names, [pattern])), None)


def _results(task: Evaluation, cells: dict[str, CellData], volume: Floats | None) -> Iterator[ResultRow]:
    from radlake.models.curves import cross_validated_curves
    from radlake.models.divergence import compare_volumes
    from radlake.models.holdout import holdout_rows
    from radlake.models.new_centre import HeldOutCentres
    from radlake.models.stability import evaluate_stability
    from radlake.models.terms import model_rows
    from radlake.models.validation import Validator

    experiment, subjects = task.setup.experiment, task.subjects
    cell = (
        next(iter(cells.values())) if cells else CellData(task.setup, subjects, (), subjects.covariates[[]])
    )
    match task.role:
        case "cell":
            yield from experiment.evaluate(cell)
        case "clinical" | "volume" | "centre":
            rows = experiment.evaluate(_on_log_volumes(cell) if task.role == "volume" else cell)
            yield from (row for row in rows if isinstance(row, ScoreRow))
        case "volumes":
            yield from compare_volumes(cell)
        case "stability":
            yield from evaluate_stability(cells, task.selections)
        case "model" | "clinical_model":
            yield from model_rows(Validator(cell), volume)
        case "curves":
            signatures = next((each.by_fold for each in task.selections), None)
            yield from cross_validated_curves(Validator(cell, signatures=signatures))
        case "test":
            yield from holdout_rows(Recipe.from_json(task.recipe), cell)
        case "clinical_test":
            rows = holdout_rows(Recipe.from_json(task.recipe), cell)
            yield from (row for row in rows if isinstance(row, ScoreRow))
        case "new_centre":
            yield from HeldOutCentres(Validator(cell)).rows()


def _cell(task: Evaluation, source: Source, keys: np.ndarray, vectors: pd.DataFrame) -> CellData:
    index = task.subjects.covariates.index
    blocks, tables, repeats = [], [], []
    for place, (block, own) in enumerate(zip(source.blocks, keys, strict=True)):
        table = unpack(vectors, pd.Series(own, index), source.names)
        # A feature that only some centres deliver would stand for the centre.
        lists = vectors.loc[vectors["key"].isin(own), "names_key"].unique()
        shared = set(table.columns).intersection(*(source.names[key] for key in lists))
        names = _wanted(task, [name for name in table.columns if name in shared])
        tables.append(table[names].add_prefix(block.prefix))
        blocks.append(replace(block, features=tuple(tables[-1].columns)))
        groups = source.repeats[place] if task.groups else ()
        repeats.append(tuple(Repeats.of(group, vectors, source.repeat_names, names) for group in groups))
    features = pd.concat(tables, axis="columns")
    values = np.where(np.isfinite(features), features, np.nan)
    table = pd.DataFrame(values, index, features.columns)
    return CellData(task.setup, task.subjects, tuple(blocks), table, tuple(repeats))


def _volume(task: Evaluation, keys: np.ndarray, vectors: pd.DataFrame) -> Floats | None:
    """Return the first region's volumes, even if models may not use them; None if no feature gives them."""
    source = replace(task.sources[0], blocks=task.sources[0].blocks[:1], repeats=())
    try:
        cell = _cell(replace(task, role="volume", sources=(source,)), source, keys[:1], vectors)
    except Refusal:
        return None
    return np.asarray(cell.features)[:, 0]


def _wanted(task: Evaluation, names: list[str]) -> list[str]:
    experiment = task.setup.experiment
    if task.role in ("volume", "volumes"):
        if volume := volume_feature(experiment, names):
            return [volume]
        raise Refusal("no feature gives the region's volume; extract shape features, or set volume_feature")
    # A feature table may hold the outcome as one of its columns.
    unwanted = set(
        matching(names, [*experiment.exclude_features, *map(escape, experiment.outcome_columns())])
    )
    if wanted := [name for name in matching(names, experiment.features) if name not in unwanted]:
        return wanted
    raise Refusal(
        f"none of the {len(names)} features that all scans have is wanted; see features and exclude_features"
    )


def _on_log_volumes(cell: CellData) -> CellData:
    """Make the logarithms of the features the only predictors."""
    logs = np.log(cell.features.where(cell.features > 0))
    experiment = cast(OutcomeExperiment, cell.setup.experiment).model_copy(update={"clinical": tuple(logs)})
    subjects = replace(cell.subjects, covariates=cell.subjects.covariates.join(logs))
    return CellData(
        replace(cell.setup, experiment=experiment, harmonization=NONE), subjects, (), cell.features[[]]
    )
