"""Whether the centre, or a batch variable, predicts the outcome."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from radlake.harmonize.associations import associate, logrank
from radlake.harmonize.effects import SIGNIFICANCE
from radlake.models.cells import Subjects

LEAST_OVERLAP = 0.1
"""Groups cannot be separated from the classes if knowing them leaves under this share of a guess's errors."""


@dataclass(frozen=True)
class Link:
    """How the outcome goes with where the scans were made.

    Attributes:
        variable: The one that predicts the outcome best; None if none does.
        p_value: The smallest of the variables' tests, after Bonferroni correction; None if nothing varies.
        inseparable: Whether a variable all but determines the class, so that no score can tell them apart.
    """

    variable: str | None = None
    p_value: float | None = None
    inseparable: bool = False


def link_to_outcome(subjects: Subjects) -> Link:
    """Test the centre and each batch variable, by the log-rank or chi-squared test of first visits."""
    rows = np.unique(subjects.people, return_index=True)[1]
    variables = {"centre": subjects.centres} | {name: subjects.covariates[name] for name in subjects.batches}
    classes = subjects.classes[rows]
    found: dict[bytes, tuple[bool, float, str]] = {}
    for name, column in variables.items():
        groups = pd.factorize(np.asarray(column)[rows])[0]
        if len(subjects.time):
            test, inseparable = logrank(groups, subjects.time[rows], subjects.event[rows]), False
        else:
            test = associate(pd.Series(groups), pd.Series(classes.astype(str)))
            counts = pd.crosstab(groups, classes).to_numpy()
            errors, blind_errors = len(rows) - counts.max(axis=1).sum(), len(rows) - counts.sum(axis=0).max()
            inseparable = errors < LEAST_OVERLAP * blind_errors
        if test:  # Variables that divide people alike are one test.
            found.setdefault(groups.tobytes(), (not inseparable, test.p_value, name))
    if not found:
        return Link()
    separable, p_value, name = min(found.values())
    p_value = min(1.0, p_value * len(found))
    return Link(name, p_value, not separable) if p_value < SIGNIFICANCE else Link(p_value=p_value)
