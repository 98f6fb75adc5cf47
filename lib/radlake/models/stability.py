"""How well signature features agree between normalizations, and models refitted on those that do."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from typing import cast

import numpy as np

from radlake.errors import Refusal
from radlake.models.arrays import Floats, Ints
from radlake.models.cells import AS_PUBLISHED, CellData, Selected
from radlake.models.options import OutcomeExperiment
from radlake.models.predictor_options import Stability
from radlake.models.redundancy import unit_columns
from radlake.models.rows import ContrastRow, RefitRow, ResultRow
from radlake.models.scoring import fold_scores, instability, score_rows
from radlake.models.splits import cross_validation
from radlake.models.validation import Validator


def evaluate_stability(cells: Mapping[str, CellData], selections: Sequence[Selected]) -> Iterator[ResultRow]:
    """Yield the correlations of signature features, and each cell's scores on its stable ones alone.

    A feature is stable for a normalization when its Spearman correlation is over the threshold with enough
    normalizations, that one included. The nested protocol judges this on each fold's training rows.

    Args:
        cells: A cell for each normalization, all with the same subjects.
        selections: The signatures to refit.
    """
    example = next(iter(cells.values()))
    settings = cast(Stability, cast(OutcomeExperiment, example.setup.experiment).stability)
    if len(cells) < settings.methods:
        raise Refusal(
            f"stability.methods is {settings.methods}, but only {len(cells)} "
            "normalizations were compared; lower it"
        )
    methods, everyone = list(cells), np.arange(len(example.subjects))
    finals = sorted({name for each in selections for name in each.final})
    for name, matrix in zip(finals, _correlations(cells, finals, everyone), strict=True):
        for first, second in combinations(range(len(methods)), 2):
            yield ContrastRow(
                quantity=name,
                first_group=methods[first],
                second_group=methods[second],
                correlation=matrix[first, second],
            )
    names = sorted({name for each in selections for chosen in each.by_fold.values() for name in chosen})
    stable = {}
    for split in cross_validation(example):
        rows = everyone if example.setup.protocol == AS_PUBLISHED else split.train
        agreeing = (_correlations(cells, names, rows) > settings.threshold).sum(axis=2)
        for method, counts in zip(methods, agreeing.T, strict=True):
            stable[method, (split.repetition, split.fold)] = set(
                np.compress(counts >= settings.methods, names)
            )
    for each in selections:
        cell = cells[each.normalization]
        cell = replace(cell, setup=replace(cell.setup, harmonization=each.harmonization))
        kept = {
            place: stable[each.normalization, place] & set(chosen) for place, chosen in each.by_fold.items()
        }
        yield from _refit_rows(Validator(cell, signatures=kept), each)


def _refit_rows(validator: Validator, method: Selected) -> Iterator[RefitRow]:
    cell = validator.cell
    validation = validator.run(cross_validation(cell), detail=False)
    for model in cell.setup.experiment.model_names():
        by_fold, share = fold_scores(cell, validation, model), instability(cell, validation.held(model))
        for row in score_rows(cell, validation, model, by_fold, instability=share):
            yield RefitRow(
                normalization=method.normalization,
                harmonization=method.harmonization,
                model=model,
                metric=row.metric,
                value=row.value,
                ci_low=row.ci_low,
                ci_high=row.ci_high,
            )


def _correlations(cells: Mapping[str, CellData], names: list[str], rows: Ints) -> Floats:
    """Return features by normalizations by normalizations."""
    tables = [cell.features.reindex(columns=names).to_numpy(np.float64)[rows] for cell in cells.values()]
    unit = np.array([unit_columns(table, ranks=True) for table in tables])
    return np.asarray(np.einsum("afr,bfr->fab", unit, unit))
