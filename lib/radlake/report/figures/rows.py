"""Figures with a row for each method and a panel for each sequence."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection

from radlake.report.figures.canvas import Canvas, inches_of, shortened

MAX_METHODS = 64
_STRIPE = "#f3f5f7"


class MethodRows(Canvas):
    """Panels that share their rows, best method first, and their horizontal scale."""

    def __init__(
        self, frame: pd.DataFrame, order: pd.Series, *, key: Mapping[str, Artist], row_inches: float = 0.17
    ) -> None:
        """Lay out the rows.

        Args:
            frame: With the columns `panel` and `method`.
            order: For each of its rows; the method with the lowest mean comes first.
            key: The legend.
            row_inches: The least height of a row.
        """
        methods = order.groupby(frame["method"]).mean().sort_values(kind="stable").index
        labels = [shortened(method) for method in methods[:MAX_METHODS]]
        self._frame = frame.assign(y=methods.get_indexer(pd.Index(frame["method"])))
        self._frame = self._frame[self._frame["y"] < MAX_METHODS]
        height = max(len(labels) * row_inches, min(len(labels) * 0.26, 1.6), 0.5)
        left = inches_of(labels) + 0.25
        super().__init__(
            list(frame["panel"].unique()), height=height, left=left, gap=0.25, widest=4.4, key=key
        )
        if len(methods) > MAX_METHODS:
            self.remarks.append(f"The first {MAX_METHODS} of {len(methods)} methods are drawn.")
        stripes = [[(0, y), (1, y), (1, y + 1), (0, y + 1)] for y in np.arange(0.5, len(labels) - 1, 2)]
        for index, axes in enumerate(self.axes):
            axes.set_ylim(len(labels) - 0.5, -0.5)
            shown = labels if index % self.columns == 0 else []
            axes.set_yticks(range(len(shown)), shown)
            axes.tick_params(axis="y", length=0)
            axes.spines["left"].set_visible(False)
            across = axes.get_yaxis_transform()
            axes.add_collection(
                PolyCollection(stripes, color=_STRIPE, transform=across, zorder=0), autolim=False
            )

    def panels(self) -> Iterator[tuple[Axes, pd.DataFrame]]:
        """Yield each panel with its rows, whose height is in the column `y`."""
        for axes, panel in zip(self.axes, self._frame["panel"].unique(), strict=False):
            yield axes, self._frame[self._frame["panel"] == panel]

    def share_scale(self, label: str) -> None:
        """Give all panels the range of the widest, and name it."""
        limits = [limit for axes in self.axes for limit in axes.get_xlim()]
        for axes in self.axes:
            axes.set_xlim(min(limits), max(limits))
        self.label(label)
