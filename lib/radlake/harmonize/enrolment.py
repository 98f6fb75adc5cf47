"""Plans an enrolment: which scans teach a fit its new batch levels.

Enrolment estimates the new level against the frozen fit from all its scans in the lake, of which each cell
needs at least 10. It uses their batch and protected variables, and changes no earlier value. A new scanner
that comes with a new centre is enrolled with it, if it has 10 scans too. `enrolments` records each one.
"""

from collections.abc import Collection, Mapping

import pandas as pd

from radlake.harmonize.batches import RELIABLE_BATCH, without_small_levels

MOST_SCANS = 2_000
"""Of each new combination of levels. More would add little, and they are all held in memory."""


def calibration_scans(labels: pd.DataFrame, known: Mapping[str, Collection[str]]) -> pd.Index:
    """Pick the scans that bring a new level, leaving out those of a new level that is too rare to enrol.

    Args:
        labels: The candidate scans' levels, with a column for each batch variable.
        known: The levels that the fit has, by batch variable.
    """
    new = labels.mask(labels.isin({name: list(levels) for name, levels in known.items()})).dropna(how="all")
    return without_small_levels(new.groupby(list(new), dropna=False).head(MOST_SCANS), RELIABLE_BATCH)
