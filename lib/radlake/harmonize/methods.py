"""Fits any harmonization method by its name in the study file."""

from dataclasses import replace

import numpy as np
import pandas as pd

from radlake.errors import Refusal, listing, suggestion
from radlake.harmonize.batches import Batch, column
from radlake.harmonize.bayes import Estimator
from radlake.harmonize.combat import ComBatModel
from radlake.harmonize.covbat import CovarianceAdjustment
from radlake.harmonize.design import Term, require_separable
from radlake.harmonize.fitted import Fitted, Step
from radlake.harmonize.mixture import GROUPS, Split
from radlake.harmonize.opnested import OrderSearch, Search
from radlake.harmonize.options import GMM_GROUP, METHODS, PER_VARIABLE, Harmonization
from radlake.harmonize.quantiles import BatchQuantileMaps, NormalScores
from radlake.harmonize.rows import Floats, Rows
from radlake.harmonize.tables import feature_array, matched, unusable_features
from radlake.keys import NONE


def fit_harmonization(
    label: str, settings: Harmonization, features: pd.DataFrame, covariates: pd.DataFrame, *, seed: int
) -> Fitted:
    """Learn one method from training rows.

    Args:
        label: One of `settings.labels()`.
        settings: The batch and protected variables, and the rules for them.
        features: Rows × features. Constant and incomplete features are set aside; empty rows are ignored.
        covariates: The batch and protected variables, matched by index. A protected variable is continuous
            when its column is numeric.
        seed: Seeds the breaking of ties in normal scores.

    Raises:
        Refusal: A batch is missing, under three rows or inseparable from a protected variable, or no feature
            can be harmonized.
    """
    if label == NONE:
        return Fitted(label)
    method, variables = _parse(label, settings)
    values, covariates = feature_array(features), matched(covariates, features.index)
    if (empty := np.isnan(values).all(axis=1)).any():
        values, covariates = values[~empty], covariates[~empty]
    if values.size == 0:
        raise Refusal("there are no feature values to harmonize; check the cohort and the reference set")
    protected = () if method == "quantile" else settings.protect
    fitted = Fitted(
        label,
        batches=tuple(Batch.fit(variable, settings, covariates) for variable in variables),
        terms=tuple(Term.fit(column(covariates, name)) for name in protected),
    )
    rows = fitted.rows(values, covariates)
    reasons = unusable_features(values, rows, settings.reference_batch)
    fitted, values = _set_aside(fitted, values, reasons, [str(name) for name in features.columns.tolist()])
    if method.endswith("gmm"):
        split = Split.fit(values)
        covariates = covariates.assign(**{GMM_GROUP: np.array(GROUPS)[split.assign(values)]})
        terms = (Term.fit(covariates[GMM_GROUP]),) if method == "opnested-gmm" else ()
        fitted = replace(fitted, split=split, terms=fitted.terms + terms)
        variables += () if terms else (GMM_GROUP,)
        rows = fitted.rows(values, covariates)
    for together in [variables] if method.endswith("joint") else [(variable,) for variable in variables]:
        require_separable(together, rows, fitted.terms, covariates)
    steps, search = _fit_steps(method, variables, settings, values, rows, seed)
    return replace(fitted, steps=tuple(steps), search=search)


def _parse(label: str, settings: Harmonization) -> tuple[str, tuple[str, ...]]:
    method, variables = label.partition(":")[0], settings.batch_of(label)
    if method not in METHODS:
        raise Refusal(f"unknown harmonization '{method}'; {suggestion(method, METHODS)}")
    if method in PER_VARIABLE and len(variables) > 1:
        raise Refusal(
            f"'{method}' takes one batch variable, not {listing(variables)}; name one, or use `joint`"
        )
    return method, variables


def _set_aside(
    fitted: Fitted, values: Floats, reasons: dict[int, str], names: list[str]
) -> tuple[Fitted, Floats]:
    usable = [position for position in range(len(names)) if position not in reasons]
    if not usable:
        raise Refusal(
            f"no feature can be harmonized ({listing(sorted(set(reasons.values())))}); "
            "exclude the incomplete rows, or check the batch variables"
        )
    fitted = replace(
        fitted,
        features=tuple(names[position] for position in usable),
        set_aside={names[position]: reason for position, reason in reasons.items()},
    )
    return fitted, values.take(usable, axis=1) if reasons else values


def _fit_steps(
    method: str, variables: tuple[str, ...], settings: Harmonization, values: Floats, rows: Rows, seed: int
) -> tuple[list[Step], Search | None]:
    estimator, reference = Estimator(settings.empirical_bayes, settings.mean_only), settings.reference_batch
    steps: list[Step] = []
    if method.startswith("scores"):
        steps.append(NormalScores.fit(values, rows, seed=seed))
    elif method.startswith("quantile"):
        steps.append(BatchQuantileMaps(variables[0]).enrol(values, rows))
    if method == "quantile":
        return steps, None
    for step in steps:
        values = step.apply(values, rows)
    if "opnested" in method:
        models = {variable: ComBatModel([variable], rows, estimator, reference) for variable in variables}
        search, adjustments = OrderSearch(models, rows).fit(values)
        return [*steps, *adjustments], search
    if method == "covbat":
        return [CovarianceAdjustment.fit(variables[0], values, rows, estimator, reference)], None
    return [*steps, ComBatModel(variables, rows, estimator, reference).fit(values)], None
