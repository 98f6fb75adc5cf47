"""Scores rows of features. One scan, a delivery and an MLflow model all come through here.

A survival model's `risk` is the log relative hazard (Cox) or the log event rate (Poisson).

Normal scores break ties by a key. In prediction that key is a hash of the patient's features, so the risk
does not depend on an identifier or on who else is scored.
"""

import hashlib
from collections.abc import Iterator

import numpy as np
import pandas as pd

from radlake.harmonize.batches import labels_of
from radlake.harmonize.tables import feature_array
from radlake.models.arrays import Flags, Floats
from radlake.models.predictors import Linear
from radlake.models.recipe import Block, Recipe
from radlake.predict.bundle import Bundle
from radlake.predict.variables import terms_of

NOTE, REASON = "note", "reason"
_KEY_DECIMALS = 9

_Remarks = Iterator[tuple[Flags, str]]
"""Sentences, each with the rows that it is true of."""


def score(bundle: Bundle, features: pd.DataFrame, covariates: pd.DataFrame) -> tuple[Floats, pd.DataFrame]:
    """Score the rows that can be scored.

    Args:
        bundle: The model.
        features: Holds at least the columns of `bundle.features`; no other is read.
        covariates: What `covariates_of` gives for the same rows.

    Returns:
        Rows by the bundle's outputs, NaN where refused; and each row's `NOTE` and `REASON` for refusal.
    """
    recipe, needed = bundle.recipe, bundle.features
    values = feature_array(features[needed])
    given = pd.DataFrame(values, features.index, needed)
    reasons = _joined(_refusals(recipe, given, covariates), len(given))
    notes = _joined(_notes(recipe, given, covariates), len(given))
    table = given.reindex(columns=[name for block in bundle.blocks for name in block.features])
    usable = np.array([reason is None for reason in reasons], np.bool_)
    scores = np.full((len(table), len(recipe.outputs)), np.nan)
    if usable.any():
        keys = _row_keys(values[usable])
        scores[usable] = recipe.predict(table[usable].set_axis(keys), covariates[usable].set_axis(keys))
    if recipe.baseline:
        scores = np.hstack([scores, recipe.baseline.survival(scores[:, 0], recipe.horizons)])
    return scores, pd.DataFrame({NOTE: notes, REASON: reasons}, features.index, dtype=object)


def batch_labels(block: Block, covariates: pd.DataFrame) -> dict[str, pd.Series]:
    """Give the level that each row is scored as, by batch variable; "" where no rule fills a gap."""
    own, labels = block.covariates(covariates), {}
    for batch in block.harmonization.batches:
        stated = (labels_of(own[batch.variable]) != "") | batch.missing_is_unknown
        labels[batch.variable] = pd.Series("", own.index, object)
        labels[batch.variable][stated] = batch.labels(own[stated])
    return labels


def _row_keys(values: Floats) -> pd.Index:
    """Name rows after their features, since normal scores break ties by the name.

    A patient then has one key under any identifier. Rounding hides the last bits, in which machines differ.
    """
    with np.errstate(over="ignore"):
        coarse = np.nan_to_num(values.round(_KEY_DECIMALS).astype("<f4"), nan=np.inf) + np.float32(0)
    return pd.Index([hashlib.sha256(row.tobytes()).hexdigest() for row in coarse])


def _refusals(recipe: Recipe, features: pd.DataFrame, covariates: pd.DataFrame) -> _Remarks:
    for block in recipe.transform.blocks:
        own_values = features.filter(block.features).to_numpy()
        empty = np.isnan(own_values).all(axis=1) & bool(own_values.size)
        yield empty, f"there are no features of {block.prefix.rstrip('/') or block.sequence}; supply them"
        labels = batch_labels(block, covariates)
        for batch in block.harmonization.batches:
            own = labels[batch.variable].to_numpy()
            for level in sorted(set(own).difference(batch.levels)):
                why = batch.explain_unseen([level]) if level else f"{batch.variable} is missing; supply it"
                yield (own == level) & ~empty, why


def _notes(recipe: Recipe, features: pd.DataFrame, covariates: pd.DataFrame) -> _Remarks:
    if isinstance(recipe.model, Linear) and not recipe.model.coefficients.any():
        yield np.ones(len(features), np.bool_), "the model found no predictors, so it scores everyone alike"
    for term in terms_of(recipe):
        what = "missing" if term.levels is None else "missing, or has a value that training did not see"
        yield np.array(term.uncovered(covariates[term.name])), f"{term.name} is {what}, and counts as average"
        if "" in (term.levels or ()):
            blank = labels_of(covariates[term.name]) == ""
            yield blank, f"{term.name} is missing, and counts as it did for training patients without one"
    missing = np.isnan(features.filter(recipe.transform.kept_features()).to_numpy()).sum(axis=1)
    for count in np.unique(missing[missing > 0]):
        yield missing == count, f"{count} of the model's features are undefined, and count as average"


def _joined(remarks: _Remarks, size: int) -> list[str | None]:
    said: list[dict[str, None]] = [{} for _ in range(size)]
    for rows, text in remarks:
        for row in np.flatnonzero(rows):
            said[row][text] = None
    return ["; ".join(texts) or None for texts in said]
