"""The papers' filters for correlated features."""

import numpy as np
import pandas as pd

from radlake.models.arrays import Floats, Ints
from radlake.models.options import Redundancy

CHUNK = 512
"""Correlations are computed for this many features at a time, which bounds their memory."""


def unit_columns(values: Floats, *, ranks: bool) -> Floats:
    """Scale columns so that their dot products are Pearson's correlations, or with `ranks` Spearman's.

    A missing value counts as the column's mean, and a constant column correlates with nothing.
    """
    table = pd.DataFrame(values).rank() if ranks else pd.DataFrame(values)
    centred = np.nan_to_num((table - table.mean()).to_numpy())
    lengths = np.linalg.norm(centred, axis=0)
    return np.asarray(centred / np.where(lengths > 0, lengths, 1.0))


def distinct_columns(values: Floats, settings: Redundancy) -> Ints:
    """Go through the columns in order, and keep each that is not redundant with one already kept.

    Redundant means an absolute Spearman correlation over the threshold, or an R² at or over it.
    """
    unit = unit_columns(values, ranks=settings.method == "spearman")
    alive = np.ones(values.shape[1], np.bool_)
    for start in range(0, len(alive), CHUNK):
        candidates = start + np.flatnonzero(alive[start : start + CHUNK])
        correlation = np.abs(unit[:, candidates].T @ unit).round(12)
        over = (
            correlation**2 >= settings.threshold
            if settings.method == "r2"
            else correlation > settings.threshold
        )
        for column, redundant in zip(candidates.tolist(), over, strict=True):
            if alive[column]:
                alive[column + 1 :] &= ~redundant[column + 1 :]
    return np.flatnonzero(alive)
