"""The ranks of many columns at once."""

import numpy as np

from radlake.jit import kernel
from radlake.models.arrays import Floats, Ints


def ranks_by_column(values: Floats) -> Floats:
    """Return columns by rows: ranks from 1, which ties share evenly. A missing value stays missing."""
    columns = np.array(values.T, np.float64, order="C")
    _replace_by_ranks(columns, np.argsort(columns, axis=1))
    return columns


@kernel
def _replace_by_ranks(columns: Floats, order: Ints) -> None:
    for column in range(len(columns)):
        own, rows, start = columns[column], order[column], 0
        while start < len(own) and not np.isnan(own[rows[start]]):
            stop = start + 1
            while stop < len(own) and own[rows[stop]] == own[rows[start]]:
                stop += 1
            for place in range(start, stop):
                own[rows[place]] = (start + stop + 1) / 2
            start = stop
