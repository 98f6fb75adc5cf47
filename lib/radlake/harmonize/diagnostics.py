"""How much batch effect a harmonization leaves: in its own rows, in held-out rows and in components."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from radlake.harmonize.components import moments, principal_axes, standardised
from radlake.harmonize.design import Term, design_matrix, residuals
from radlake.harmonize.effects import AndersonDarling
from radlake.harmonize.fitted import Fitted
from radlake.harmonize.held_out import count_held_out
from radlake.harmonize.options import Harmonization
from radlake.harmonize.rows import Floats
from radlake.harmonize.tables import feature_array

VERSION = 2
"""Raised whenever a change moves a count, so that stored diagnoses are made again."""

COMPONENTS = 5
"""As many as a survival experiment uses by default."""


@dataclass(frozen=True, kw_only=True)
class BatchEffect:
    """One batch variable's counts; the table `batch_effects` describes each."""

    batch_variable: str
    n_features: int
    n_affected: int
    n_affected_held_out: float | None
    n_affected_residualised: int
    n_components: int
    n_components_affected: int
    n_kept_by_drop: int
    n_affected_held_out_none: float | None = None
    n_affected_by_chance: float | None = None
    n_splits: int | None = None
    n_affected_held_out_residualised: float | None = None


@dataclass(frozen=True)
class Diagnosis:
    """What is known about one fit.

    Attributes:
        n_affected_by_gmm: The features that differ between the mixture's groups.
        n_uncovered: The held-out rows that got no effect of some protected covariate.
        notes: Why some held-out halves were not tested.
    """

    effects: tuple[BatchEffect, ...]
    n_affected_by_gmm: int | None
    n_uncovered: int | None
    notes: tuple[str, ...]


def diagnose(
    fitted: Fitted, settings: Harmonization, features: pd.DataFrame, covariates: pd.DataFrame, *, seed: int
) -> Diagnosis:
    """Count the affected features in a fit's training rows, and in halves of them that a refit has not seen.

    Args:
        covariates: In the order of `features`, from `prepare_batches`, and with a column `person_id`.
    """
    tests = AndersonDarling([covariates[variable].to_numpy(dtype=str) for variable in settings.batch])
    values = feature_array(fitted.apply(features, covariates))
    affected = tests.affected(values)
    held_out = count_held_out(fitted.label, settings, features, covariates, seed=seed)
    residualised = tests.affected(residualise(values, covariates, settings.protect, settings.smooth))
    components = tests.affected(_component_scores(values))
    effects = tuple(
        BatchEffect(
            batch_variable=variable,
            n_features=values.shape[1],
            n_affected=int(affected[place].sum()),
            n_affected_held_out=_stated(held_out.harmonized[place]),
            n_affected_held_out_none=_stated(held_out.unharmonized[place]),
            n_affected_by_chance=_stated(held_out.chance[place]),
            n_splits=held_out.n_halves,
            n_affected_held_out_residualised=_stated(held_out.residualised[place]),
            n_affected_residualised=int(residualised[place].sum()),
            n_components=components.shape[1],
            n_components_affected=int(components[place].sum()),
            n_kept_by_drop=int((~affected.any(axis=0)).sum()),
        )
        for place, variable in enumerate(settings.batch)
    )
    groups = fitted.gmm_groups(features)
    by_gmm = None if groups is None else int(AndersonDarling([groups.to_numpy()]).affected(values).sum())
    uncovered = held_out.n_uncovered if fitted.steps and held_out.n_halves else None
    return Diagnosis(effects, by_gmm, uncovered, held_out.notes)


def _stated(mean: float) -> float | None:
    return None if np.isnan(mean) else float(mean)


def residualise(
    values: Floats, covariates: pd.DataFrame, protect: Sequence[str], smooth: Sequence[str] = ()
) -> Floats:
    """Remove a fit on the protected covariates. Missing cells stay missing, and constants constant."""
    design = design_matrix(
        [Term.fit(covariates[name], smooth=name in smooth) for name in protect], covariates
    )
    if design.size == 0:
        return values
    return np.where(np.isnan(values), np.nan, residuals(_standardised(values), design))


def _standardised(values: Floats) -> Floats:
    """Return z-scores, with zero for missing cells and constant features."""
    scores, (columns, means, scales) = np.zeros_like(values), moments(values)
    scores[:, columns] = standardised(values, columns, means, scales)
    return scores


def _component_scores(values: Floats) -> Floats:
    scores = _standardised(values)
    return scores @ principal_axes(scores, COMPONENTS)[1]
