"""What experiments take from the robustness step: each person's repeats, and each cell's robust share."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from radlake.cell import Cell
from radlake.evaluate.comparisons import Comparison
from radlake.evaluate.inventory import Reader
from radlake.keys import NONE
from radlake.robustness.members import repeat_groups
from radlake.robustness.options import Robustness
from radlake.robustness.repeats import Group
from radlake.robustness.shares import BY_CELL


def with_repeats(lake: Reader, settings: Robustness, comparison: Comparison) -> Comparison:
    """Give each source the repeats of the comparison's people, if its predictors must be robust."""
    if not comparison.experiment.robust_above():
        return comparison
    people, groups = set(comparison.subjects.person_ids), defaultdict(list)
    for row in repeat_groups(lake, settings.within_people(), people, harmonized=False).to_pylist():
        groups[Cell.of(row)].append(Group(**row))
    keys = {key for own in groups.values() for group in own for key in group.names_keys}
    names = {key: lake.feature_names(key) for key in keys}
    sources = [
        replace(each, repeats=tuple(tuple(groups[cell]) for cell in each.cells()), repeat_names=names)
        for each in comparison.sources
    ]
    return replace(comparison, sources=sources)


@dataclass(frozen=True)
class RobustShares:
    """The share of each cell's features that are robust, by source of variation."""

    lake: Reader
    settings: Robustness

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each cell and source: its columns, `share` and `n_people`."""
        if not self.settings.sources:
            return pd.DataFrame(columns=[*Cell.columns(), "source", "share", "n_people"])
        return pd.DataFrame(self.lake.arrow(BY_CELL).to_pandas())

    @cached_property
    def _by_cell(self) -> dict[Cell, dict[str, float]]:
        shares: dict[Cell, dict[str, float]] = defaultdict(dict)
        for row in self.table.to_dict("records"):
            shares[Cell.of(row)][row["source"]] = row["share"]
        return shares

    def of(self, cells: Sequence[Cell]) -> float | None:
        """Return the mean over cells and sources, if any was measured.

        Where a source has no harmonized ICCs, as perturbations never do, the unharmonized ones stand in.
        """
        own = (self._by_cell[replace(cell, harmonization=NONE)] | self._by_cell[cell] for cell in cells)
        shares = [share for each in own for share in each.values()]
        return float(np.mean(shares)) if shares else None
