"""Teaches a model the batch levels that the frozen harmonization knows and its training did not see."""

from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd

from radlake.harmonize.batches import labels_of
from radlake.harmonize.enrolment import calibration_scans
from radlake.predict.bundle import Bundle, Enrolment
from radlake.predict.scoring import batch_labels

Levels = Mapping[str, Collection[str]]
"""The levels that `radlake freeze` and `radlake enrol` have accepted, by batch variable."""


def is_due(bundle: Bundle, accepted: Levels) -> bool:
    """Tell whether a model lacks an accepted level."""
    batches = (batch for block in bundle.blocks for batch in block.harmonization.batches)
    return any(set(accepted.get(each.variable, ())) - {*each.levels, *each.pooled} for each in batches)


def newcomers(bundle: Bundle, cohort: pd.DataFrame) -> pd.DataFrame:
    """Keep the scans of the people who have any level that a model lacks."""
    batches = [batch for block in bundle.blocks for batch in block.harmonization.batches]
    new = np.any([~np.isin(labels_of(cohort[each.variable]), each.levels) for each in batches], axis=0)
    return cohort[cohort["person_id"].isin(cohort["person_id"][new])]


def calibration_visits(bundle: Bundle, covariates: pd.DataFrame, accepted: Levels) -> pd.Index:
    """Pick the visits to learn from, among those whose levels are all known or accepted."""
    labels, known, allowed = {}, {}, {}
    for block in bundle.blocks:
        own = batch_labels(block, covariates)
        for batch in block.harmonization.batches:
            name = block.prefix + batch.variable
            labels[name], known[name] = own[batch.variable], batch.levels
            allowed[name] = [*batch.levels, *accepted.get(batch.variable, ())]
    table = pd.DataFrame(labels)
    return calibration_scans(table[table.isin(allowed).all(axis="columns")], known)


def enrolled(bundle: Bundle, features: pd.DataFrame, covariates: pd.DataFrame, key: str) -> Bundle:
    """Return the model with the levels of these visits, which `key` identifies. No outcome is read."""
    recipe = bundle.recipe.enrol(features, covariates)
    added = [
        Enrolment(variable=old.prefix + wide.variable, level=level, key=key)
        for old, new in zip(bundle.blocks, recipe.transform.blocks, strict=True)
        for narrow, wide in zip(old.harmonization.batches, new.harmonization.batches, strict=True)
        for level in wide.levels[len(narrow.levels) :]
    ]
    return bundle.model_copy(update={"recipe": recipe, "enrolments": (*bundle.enrolments, *added)})
