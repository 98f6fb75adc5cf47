"""From users' tables to arrays: matching rows, and finding the features that cannot be harmonized."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from radlake.errors import Refusal, listing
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
            "give both tables the same one, and under cross-validation give the covariates to the constructor"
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


def unusable_features(values: Floats, rows: Rows, reference: Mapping[str, str]) -> dict[int, str]:
    """Give the reason, by position, for each feature that the training rows cannot be fitted on."""
    reasons: dict[int, str] = {}
    missing = np.isnan(values).sum(axis=0)
    highest, lowest = values.max(axis=0), values.min(axis=0)
    noise = ROUNDING * np.maximum(np.abs(highest), np.abs(lowest))
    for variable, codes in rows.codes.items():
        if reference.get(variable) in rows.levels[variable]:
            spread = np.ptp(values[codes == rows.levels[variable].index(reference[variable])], axis=0)
            reasons |= dict.fromkeys(
                np.flatnonzero(spread <= noise).tolist(), "constant in the reference batch"
            )
        first = np.unique(codes, return_index=True)[1][codes]
        # Two rows of one batch clear nearly every feature, which spares a pass over the whole array.
        probe = np.flatnonzero(first != np.arange(len(codes)))[0]
        suspects = np.flatnonzero(np.abs(values[probe] - values[first[probe]]) <= noise)
        within = np.abs(values[:, suspects] - values[:, suspects][first]).max(axis=0)
        reasons |= dict.fromkeys(
            suspects[within <= noise[suspects]].tolist(), f"constant within each {variable}"
        )
    reasons |= dict.fromkeys(np.flatnonzero(highest - lowest <= noise).tolist(), "constant")
    for feature in np.flatnonzero(missing).tolist():
        reasons[feature] = f"missing in {missing[feature]} of {len(values)} rows"
    return dict(sorted(reasons.items()))
