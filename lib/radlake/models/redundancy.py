"""The papers' filters for correlated features."""

import numpy as np

from radlake.models.arrays import Floats, Ints
from radlake.models.predictor_options import Redundancy
from radlake.models.ranks import ranks_by_column

CHUNK = 48
"""Features are compared with the later ones this many at a time. Redundant ones are dropped in between."""
ROUNDING = 5e-13
"""A correlation this close to the threshold counts as equal to it."""


def unit_columns(values: Floats, *, ranks: bool) -> Floats:
    """Return columns by rows, whose dot products are Pearson's correlations, or with `ranks` Spearman's.

    A missing value counts as the column's mean, and a constant column correlates with nothing.
    """
    columns = ranks_by_column(values) if ranks else np.array(values.T, order="C")
    if (missing := np.isnan(columns)).any():
        means = np.nansum(columns, axis=1, keepdims=True) / np.maximum(
            (~missing).sum(axis=1, keepdims=True), 1
        )
        np.copyto(columns, means, where=missing)
    columns -= columns.mean(axis=1, keepdims=True)
    lengths = np.sqrt(np.einsum("ij,ij->i", columns, columns))
    columns /= np.where(lengths > 0, lengths, 1.0)[:, None]
    return columns


def distinct_columns(values: Floats, settings: Redundancy) -> Ints:
    """Go through the columns in order, and keep each that is not redundant with one already kept.

    Redundant means an absolute Spearman correlation over the threshold, or an R² at or over it.
    """
    spearman = settings.method == "spearman"
    limit = settings.threshold + ROUNDING if spearman else np.sqrt(settings.threshold) - ROUNDING
    unit, rest, kept = unit_columns(values, ranks=spearman), np.arange(values.shape[1]), []
    while len(rest):
        distinct, alive = np.abs(unit[:CHUNK] @ unit.T) <= limit, np.ones(len(rest), np.bool_)
        for place, own in enumerate(distinct):
            if alive[place]:
                kept.append(rest[place])
                alive &= own
        alive[:CHUNK] = False
        unit, rest = unit[alive], rest[alive]
    return np.array(kept, np.int64)
