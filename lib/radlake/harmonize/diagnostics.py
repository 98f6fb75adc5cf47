"""How much batch effect a harmonization leaves: in its own rows, in held-out rows and in components."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from radlake.errors import Refusal
from radlake.harmonize.components import principal_axes
from radlake.harmonize.design import Term, design_matrix, residuals
from radlake.harmonize.effects import AndersonDarling
from radlake.harmonize.fitted import Fitted
from radlake.harmonize.methods import fit_harmonization
from radlake.harmonize.options import Harmonization
from radlake.harmonize.rows import Floats
from radlake.harmonize.tables import feature_array

COMPONENTS = 5
"""As many as a survival experiment uses by default."""


@dataclass(frozen=True)
class BatchEffect:
    """One batch variable's counts; the table `batch_effects` describes each."""

    batch_variable: str
    n_features: int
    n_affected: int
    n_affected_held_out: int | None
    n_affected_residualised: int
    n_components: int
    n_components_affected: int
    n_kept_by_drop: int


@dataclass(frozen=True)
class Diagnosis:
    """What is known about one fit.

    Attributes:
        n_affected_by_gmm: The features that differ between the mixture's groups.
        n_uncovered: The held-out rows that got no effect of some protected covariate.
        notes: Why there are no held-out counts.
    """

    effects: tuple[BatchEffect, ...]
    n_affected_by_gmm: int | None
    n_uncovered: int | None
    notes: tuple[str, ...]


def diagnose(
    fitted: Fitted, settings: Harmonization, features: pd.DataFrame, covariates: pd.DataFrame, *, seed: int
) -> Diagnosis:
    """Count the affected features of a fit's training rows.

    Args:
        covariates: In the order of `features`, from `prepare_batches`, and with a column `person_id`.
    """
    tests = AndersonDarling([covariates[variable].to_numpy(dtype=str) for variable in settings.batch])
    values = feature_array(fitted.apply(features, covariates))
    affected = tests.affected(values)
    held_out: Sequence[int | None] = [None] * len(settings.batch)
    uncovered, notes = None, []
    if not fitted.steps:
        held_out = affected.sum(axis=1).tolist()
    elif settings.held_out_folds:
        try:
            scored, uncovered = _out_of_fold(fitted.label, settings, features, covariates, seed)
            held_out = tests.affected(scored).sum(axis=1).tolist()
        except Refusal as refusal:
            notes.append(f"no held-out counts, because in one fold {refusal}")
    residualised = tests.affected(residualise(values, covariates, settings.protect))
    components = tests.affected(_component_scores(values))
    effects = tuple(
        BatchEffect(
            batch_variable=variable,
            n_features=values.shape[1],
            n_affected=int(affected[place].sum()),
            n_affected_held_out=held_out[place],
            n_affected_residualised=int(residualised[place].sum()),
            n_components=components.shape[1],
            n_components_affected=int(components[place].sum()),
            n_kept_by_drop=int((~affected.any(axis=0)).sum()),
        )
        for place, variable in enumerate(settings.batch)
    )
    groups = fitted.gmm_groups(features)
    by_gmm = None if groups is None else int(AndersonDarling([groups.to_numpy()]).affected(values).sum())
    return Diagnosis(effects, by_gmm, uncovered, tuple(notes))


def residualise(values: Floats, covariates: pd.DataFrame, protect: Sequence[str]) -> Floats:
    """Remove a linear fit on the protected covariates. Missing cells stay missing, and constants constant."""
    design = design_matrix([Term.fit(covariates[name]) for name in protect], covariates)
    if design.size == 0:
        return values
    return np.where(np.isnan(values), np.nan, residuals(_standardised(values), design))


def _standardised(values: Floats) -> Floats:
    """Return z-scores, with zero for missing cells and constant features."""
    table = pd.DataFrame(values)
    spread = table.std().where(table.max() > table.min())
    return np.asarray(((table - table.mean()) / spread).fillna(0.0))


def _component_scores(values: Floats) -> Floats:
    standardised = _standardised(values)
    return standardised @ principal_axes(standardised)[1][:, :COMPONENTS]


def _folds(settings: Harmonization, covariates: pd.DataFrame, seed: int) -> pd.Series:
    """Deal people into folds, batch by batch, so that every fold's training rows hold each level."""
    people = covariates.drop_duplicates("person_id").sample(frac=1, random_state=np.random.default_rng(seed))
    dealt = people.sort_values(list(settings.batch), kind="stable")["person_id"]
    return covariates["person_id"].map(pd.Series(np.arange(len(dealt)) % settings.held_out_folds, dealt))


def _out_of_fold(
    label: str, settings: Harmonization, features: pd.DataFrame, covariates: pd.DataFrame, seed: int
) -> tuple[Floats, int]:
    folds = _folds(settings, covariates, seed).to_numpy()
    scored, uncovered = np.empty(features.shape), 0
    for fold in np.unique(folds):
        held = folds == fold
        fitted = fit_harmonization(label, settings, features[~held], covariates[~held], seed=seed)
        scored[held] = feature_array(fitted.apply(features[held], covariates[held]))
        uncovered += fitted.uncovered_rows(covariates[held])
    return scored, uncovered
