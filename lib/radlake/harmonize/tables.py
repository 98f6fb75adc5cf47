"""From users' tables to arrays: matching rows, and finding the features that cannot be harmonized."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from radlake.errors import Refusal, listing
from radlake.harmonize.registry import SMALLEST_BATCH
from radlake.harmonize.rows import ROUNDING, Floats, Rows


def matched(covariates: pd.DataFrame, index: pd.Index) -> pd.DataFrame:
    """Return the covariates of these rows, in their order."""
    if covariates.index.equals(index):
        return covariates
    if not covariates.index.is_unique:
        repeated = covariates.index[covariates.index.duplicated()].unique()
        raise Refusal(f"the covariates list {listing(repeated)} more than once; keep one row for each")
    positions = covariates.index.get_indexer(index)
    if (positions < 0).any():
        raise Refusal(
            f"the covariates have no row for {listing(index[positions < 0])}; rows are matched by index, so "
            "give both tables the same one, or put the covariates among the columns of X"
        )
    return covariates.take(positions)


def feature_array(features: pd.DataFrame) -> Floats:
    """Return a copy as float64, with NaN for missing and infinite cells."""
    if not features.columns.is_unique:
        repeated = features.columns[features.columns.duplicated()].unique()
        raise Refusal(f"the features hold the column {listing(repeated)} more than once; rename or drop it")
    try:
        values = np.array(features.to_numpy(dtype=np.float64, na_value=np.nan), order="C")
    except (TypeError, ValueError) as error:
        text = features.select_dtypes(exclude=["number", "bool"]).columns
        raise Refusal(
            f"the feature column {listing(text)} is not numeric; drop it, or make it the index"
        ) from error
    values[np.isinf(values)] = np.nan
    return values


def unusable_features(
    values: Floats, rows: Rows, reference: Mapping[str, str], smallest_batch: int
) -> dict[int, str]:
    """Give the reason, by position, for each feature that the training rows cannot be fitted on.

    Args:
        reference: The reference batch of each variable that has one.
        smallest_batch: The fewest values of a feature that each batch must have, unless it is 1.
    """
    highest, lowest = np.fmax.reduce(values), np.fmin.reduce(values)
    noise = ROUNDING * np.maximum(np.abs(highest), np.abs(lowest))
    missing = np.isnan(values)
    incomplete = np.flatnonzero(missing.any(axis=0))
    known = ~missing[:, incomplete]
    reasons: dict[int, str] = {}
    for variable, codes in rows.codes.items():
        levels = rows.levels[variable]
        if reference.get(variable) in levels:
            varies = _range(values[codes == levels.index(reference[variable])]) > noise
            reasons |= dict.fromkeys(np.flatnonzero(~varies).tolist(), "constant in the reference batch")
        # Two rows of one batch clear nearly every feature, which spares a pass over the whole array.
        flat = np.flatnonzero(
            ~(_range(values[np.flatnonzero(codes == np.bincount(codes).argmax())[:2]]) > noise)
        )
        for level in range(len(levels) if flat.size else 0):
            flat = flat[~(_range(values[np.ix_(codes == level, flat)]) > noise[flat])]
        reasons |= dict.fromkeys(flat.tolist(), f"constant within each {variable}")
        counts = (rows.indicators(variable).T @ known).astype(np.intp)
        for level, place in np.argwhere(counts < smallest_batch) if smallest_batch > 1 else ():
            reasons[int(incomplete[place])] = (
                f"has {counts[level, place]} values in {variable} '{levels[level]}'"
            )
    reasons |= dict.fromkeys(np.flatnonzero(highest - lowest <= noise).tolist(), "constant")
    for feature, count in zip(incomplete.tolist(), known.sum(axis=0), strict=True):
        if count < SMALLEST_BATCH:
            reasons[feature] = f"missing in {len(values) - count} of {len(values)} rows"
    return dict(sorted(reasons.items()))


def _range(values: Floats) -> Floats:
    """Return each feature's range, which is NaN when no cell is observed."""
    return np.asarray(np.fmax.reduce(values) - np.fmin.reduce(values))
