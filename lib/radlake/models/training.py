"""Learns a cell's transform from training rows, and from those alone."""

from collections.abc import Collection
from dataclasses import replace
from typing import cast

import numpy as np
import pandas as pd

from radlake.harmonize.batches import labels_of
from radlake.harmonize.components import moments, principal_axes
from radlake.harmonize.design import Term
from radlake.harmonize.effects import unaffected_features
from radlake.harmonize.methods import fit_harmonization
from radlake.models.arrays import Flags, Floats, Ints
from radlake.models.cells import CellData
from radlake.models.kinds import CentreIdentification
from radlake.models.options import OutcomeExperiment
from radlake.models.recipe import Block, Reduction, Transform, harmonized
from radlake.models.redundancy import distinct_columns
from radlake.models.robust import robust_features
from radlake.models.selection import select_features


def fit_blocks(cell: CellData, features: pd.DataFrame, covariates: pd.DataFrame) -> tuple[Block, ...]:
    """Fit the cell's harmonization to each of its blocks."""
    setup = cell.setup
    return tuple(
        replace(
            block,
            harmonization=fit_harmonization(
                setup.harmonization,
                setup.settings,
                block.table(features),
                block.covariates(covariates),
                seed=setup.seed,
            ),
        )
        for block in cell.blocks
    )


def fit_transform(
    cell: CellData, rows: Ints, *, signature: Collection[str] | None = None
) -> tuple[Transform, Floats]:
    """Fit harmonization, scaling, filters, selection and PCA; return them with the rows' predictors.

    Args:
        cell: The data and settings.
        rows: The training rows.
        signature: Features to use in place of those that the filters and selection would choose.
    """
    experiment = cast(OutcomeExperiment | CentreIdentification, cell.setup.experiment)
    features, covariates = cell.tables(rows)
    blocks = fit_blocks(cell, features, covariates)
    values = harmonized(blocks, features, covariates)
    reduction = Reduction(*moments(values))
    # A feature that the method could not harmonize would carry the centre into the model.
    if set_aside := [name for block in blocks for name in block.harmonization.set_aside]:
        reduction = _keep(reduction, np.flatnonzero(~features.columns[reduction.columns].isin(set_aside)))
    if signature is None:
        reduction = _filter(cell, rows, values, reduction)
    else:
        reduction = _keep(reduction, np.flatnonzero(features.columns[reduction.columns].isin(signature)))
    if experiment.predictors.pca and len(reduction.columns):
        scores = reduction.apply(values)
        axes = principal_axes(scores, experiment.predictors.pca)[1]
        # Components get unit variance, so that a penalty treats them as it does other predictors.
        reduction = replace(reduction, axes=axes / (scores @ axes).std(axis=0))
    added = (
        experiment.clinical if isinstance(experiment, OutcomeExperiment) and experiment.add_clinical else ()
    )
    transform = Transform(blocks, reduction, tuple(_clinical_term(covariates[name]) for name in added))
    return transform, transform.predictors(values, covariates)


def _clinical_term(values: pd.Series) -> Term:
    """Learn a variable from the rows that have it, so that a blank is no level and counts as average."""
    return Term.fit(values[labels_of(values) != ""])


def _keep(reduction: Reduction, kept: Ints) -> Reduction:
    return Reduction(reduction.columns[kept], reduction.means[kept], reduction.scales[kept])


def _filter(cell: CellData, rows: Ints, values: Floats, reduction: Reduction) -> Reduction:
    setup, subjects = cell.setup, cell.subjects
    steps = cast(OutcomeExperiment | CentreIdentification, setup.experiment).predictors
    if steps.robust:
        robust = robust_features(cell, rows, steps.robust)
        reduction = _keep(reduction, np.flatnonzero(robust[reduction.columns]))
    if steps.drop_affected:
        reduction = _keep(reduction, np.flatnonzero(_unaffected(cell, rows, values)[reduction.columns]))
    if steps.redundancy:
        reduction = _keep(reduction, distinct_columns(reduction.apply(values), steps.redundancy))
    if steps.selection:
        outcome = subjects.time[rows], subjects.event[rows], subjects.people[rows]
        x = reduction.apply(values)
        chosen = select_features(x, *outcome, steps.selection, protocol=setup.protocol, seed=setup.seed)
        reduction = _keep(reduction, chosen)
    return reduction


def _unaffected(cell: CellData, rows: Ints, values: Floats) -> Flags:
    """Mark the features whose distribution differs by no batch variable: the lung paper's DROP."""
    covariates, batch = cell.subjects.covariates.take(rows), cell.setup.settings.batch
    table = pd.DataFrame(values, index=covariates.index, columns=cell.features.columns)
    kept = [unaffected_features(b.table(table), b.covariates(covariates), batch) for b in cell.blocks]
    return np.asarray(table.columns.isin([name for names in kept for name in names]))
