"""Figures of how far signature features depend on the normalization."""

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.patches import Patch

from radlake.report.figures.canvas import BLUE, INK, PALE, Canvas, Chart, Topic, inches_of, shortened
from radlake.report.wording import counted, metric_name, named

_PAIR = ["first_normalization", "second_normalization"]


def stability_chart(topic: Topic, stability: pd.DataFrame) -> Chart:
    """Draw a heat map of the correlations between normalizations for each sequence."""
    stability = named(stability)
    names = pd.Index(sorted(set(stability[_PAIR].to_numpy().ravel())))
    labels = [shortened(name, 24) for name in names]
    room, side = inches_of(labels) + 0.2, float(np.clip(0.15 * len(names), 1.5, 2.6))
    panels = list(stability.groupby("panel", sort=False))
    titles = [f"{panel}, {counted(rows['n_features'].max(), 'feature')}" for panel, rows in panels]
    canvas = Canvas(titles, height=side, columns=2, left=room + 0.9, gap=room, below=room, widest=side)
    lowest = -1 if stability["correlation"].min() < 0 else 0
    for axes, (_, rows) in zip(canvas.axes, panels, strict=False):
        matrix = np.where(np.eye(len(names)), 1.0, np.nan)
        first, second = (names.get_indexer(pd.Index(rows[column])) for column in _PAIR)
        matrix[first, second] = matrix[second, first] = rows["correlation"]
        mesh = axes.pcolormesh(
            matrix, cmap="RdBu" if lowest else "viridis", vmin=lowest, vmax=1, edgecolors="face"
        )
        axes.set_xticks(np.arange(len(names)) + 0.5, labels, rotation=90)
        axes.set_yticks(np.arange(len(names)) + 0.5, labels)
        axes.invert_yaxis()
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
    box = canvas.axes[0].get_position()
    bar = canvas.figure.add_axes((0.62 / canvas.width, box.y0, 0.12 / canvas.width, box.height))
    canvas.figure.colorbar(mesh, bar, ticklocation="left", label="Spearman correlation")
    caption = (
        "The correlation of a feature's values under two normalizations, averaged over discretizations and "
        "over the features of any method's signature. The feature_stability view has each feature."
    )
    return canvas.finish(topic, "stability", "Stability of signature features", caption, stability)


def refits_chart(topic: Topic, refits: pd.DataFrame) -> Chart:
    """Draw box plots of the cells' scores before and after dropping unstable features."""
    refits = named(refits)
    metrics, places = list(refits.groupby("metric")), list(refits["panel"].unique())
    labels = [shortened(place, 28) for place in places]
    key: dict[str, Artist] = {"whole signature": Patch(color=PALE), "stable features only": Patch(color=BLUE)}
    titles = [metric_name(str(metric)) for metric, _ in metrics]
    canvas = Canvas(titles, height=0.5 * len(places) + 0.3, left=inches_of(labels) + 0.25, gap=0.3, key=key)
    for axes, (_, rows) in zip(canvas.axes, metrics, strict=True):
        for column, shift, colour in (("value_before", -0.19, PALE), ("value_after", 0.19, BLUE)):
            axes.boxplot(
                [rows.loc[rows["panel"] == place, column].dropna() for place in places],
                positions=np.arange(len(places)) + shift,
                widths=0.3,
                orientation="horizontal",
                patch_artist=True,
                manage_ticks=False,
                boxprops={"facecolor": colour, "linewidth": 0.6},
                medianprops={"color": INK},
                whiskerprops={"linewidth": 0.6},
                showcaps=False,
                flierprops={"markersize": 2, "markeredgewidth": 0.5},
            )
        axes.set_yticks(range(len(places)), labels if axes is canvas.axes[0] else [""] * len(places))
        axes.set_ylim(len(places) - 0.5, -0.5)
        axes.grid(axis="x")
    caption = (
        "Held-out scores of all cells, before and after refitting on the signature features that are "
        "stable across normalizations. Boxes span the quartiles."
    )
    return canvas.finish(
        topic, "stable-refits", "Before and after dropping unstable features", caption, refits
    )
