"""Fits any harmonization by its label."""

import numpy as np
import pandas as pd

from radlake.errors import Refusal, listing
from radlake.harmonize.batches import Batch
from radlake.harmonize.design import protected_terms
from radlake.harmonize.fitted import Fitted
from radlake.harmonize.options import Harmonization
from radlake.harmonize.registry import PER_VARIABLE, SMALLEST_BATCH, find
from radlake.harmonize.tables import feature_array, matched, unusable_features
from radlake.harmonize.training import Training
from radlake.keys import NONE


def fit_harmonization(
    label: str, settings: Harmonization, features: pd.DataFrame, covariates: pd.DataFrame, *, seed: int
) -> Fitted:
    """Learn one method from training rows.

    Args:
        label: One of `settings.labels()`.
        settings: The batch and protected variables, and the rules for them.
        features: Rows × features. Cells may be missing, and empty rows are ignored. A feature that is
            constant or too seldom observed is set aside.
        covariates: The batch and protected variables, matched by index. A protected variable is continuous
            when its column is numeric.
        seed: Seeds the breaking of ties in normal scores.

    Raises:
        Refusal: A batch is missing, too small for the method or inseparable from a protected variable, or no
            feature can be harmonized.
        StudyError: The label names no method.
    """
    if label == NONE:
        return Fitted(label)
    name, variables = settings.method_of(label), settings.batch_of(label)
    method = find(name)
    if name in PER_VARIABLE and len(variables) > 1:
        raise Refusal(
            f"'{name}' takes one batch variable, not {listing(variables)}; name one, or use `shrinkage`"
        )
    values, covariates = feature_array(features), matched(covariates, features.index)
    if (empty := np.isnan(values).all(axis=1)).any():
        values, covariates = values[~empty], covariates[~empty]
    if values.size == 0:
        raise Refusal("there are no feature values to harmonize; check the cohort and the reference set")
    batches = tuple(Batch.fit(each, settings, covariates, method.smallest_batch) for each in variables)
    if len(values) < SMALLEST_BATCH:
        raise Refusal(f"harmonization needs {SMALLEST_BATCH} training rows, and has {len(values)}; add scans")
    terms = protected_terms(settings, covariates) if method.protects else ()
    rows = Fitted(label, batches=batches, terms=terms).rows(values, covariates)

    reasons = unusable_features(values, rows, settings.reference_batch, method.smallest_batch)
    names = [str(column) for column in features.columns.tolist()]
    usable = [position for position in range(len(names)) if position not in reasons]
    if not usable:
        raise Refusal(
            f"no feature can be harmonized ({listing(sorted(set(reasons.values())))}); "
            "check the features and the batch variables"
        )
    values = values.take(usable, axis=1) if reasons else values
    done = method.fit(Training(settings, seed, variables, values, covariates, rows, terms))
    return Fitted(
        label,
        features=tuple(names[position] for position in usable),
        set_aside={names[position]: reason for position, reason in reasons.items()},
        batches=batches,
        terms=done.terms,
        split=done.split,
        steps=done.steps,
        search=done.search,
    )
