"""Densities of features and of intensities, with a curve for each batch.

These figures have many small panels, so they are drawn without matplotlib's axes, which are slow to make.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.collections import LineCollection
from matplotlib.transforms import Bbox

from radlake.keys import NONE
from radlake.report.distributions import Floats
from radlake.report.facts import SMALLEST_GROUP
from radlake.report.figures.canvas import (
    GREY,
    INK,
    Canvas,
    Chart,
    Topic,
    colours_of,
    line_key,
    locator_for,
    shortened,
    slug,
)
from radlake.report.wording import place_name

_SMALL_LEVELS = f"Levels of fewer than {SMALLEST_GROUP} people are left out."
_TICK_INCHES = 0.035


def densities_chart(densities: pd.DataFrame, centres: Sequence[str]) -> Chart:
    """Draw one place's most affected features by one batch variable, before and after harmonization."""
    first = densities.iloc[0].to_dict()
    panels = list(densities.groupby(["feature", "harmonization"], sort=False))
    titles = ["before" if label == NONE else f"after {label}" for (_, label), _ in panels]
    columns = densities["harmonization"].nunique()
    canvas = _curves(titles, [rows for _, rows in panels], "value_sd", centres, columns=columns)
    for (frame, _), feature in zip(canvas.frames[::columns], densities["feature"].unique(), strict=True):
        _write(canvas, frame.x0, frame.y0 - 0.33, f"{shortened(feature, 64)}, in SD", style="italic")
    place, variable = place_name(first), first["batch_variable"]
    cell = [shortened(first[part]) for part in ("normalization", "discretization") if first[part] != NONE]
    topic = Topic(f"densities-{slug(place)}", ", ".join([shortened(place), *cell]))
    caption = (
        "The features that differed most before harmonization, in sample, in robust standard deviations "
        f"about each panel's median. {_SMALL_LEVELS}"
    )
    return canvas.finish(
        topic, slug(variable), f"Feature densities by {shortened(variable)}", caption, densities
    )


def histograms_chart(histograms: pd.DataFrame, centres: Sequence[str]) -> Chart:
    """Draw one sequence's intensities by centre, under each normalization."""
    sequence, variable = histograms.iloc[0][["sequence", "variable"]]
    panels = list(histograms.groupby("normalization", sort=False))
    canvas = _curves(
        [str(name) for name, _ in panels], [rows for _, rows in panels], "intensity", centres, columns=4
    )
    for frame, _ in canvas.frames[-canvas.columns :]:
        _write(canvas, frame.intervalx.mean(), frame.y0 - 0.33, "Intensity", ha="center")
    caption = (
        "The scans' mean histogram, over the voxels that each normalization was fitted to. Curves that "
        f"coincide show matched intensities. {_SMALL_LEVELS}"
    )
    topic = Topic("intensities", f"{shortened(sequence)}, after each normalization")
    return canvas.finish(topic, slug(sequence), f"Intensities by {shortened(variable)}", caption, histograms)


def _curves(
    titles: list[str], panels: list[pd.DataFrame], x: str, centres: Sequence[str], *, columns: int
) -> Canvas:
    colours = colours_of(sorted({level for rows in panels for level in rows["level"].unique()}), centres)
    key = {level: line_key(colour) for level, colour in colours.items()}
    canvas = Canvas(titles, height=1.05, columns=columns, left=0.3, gap=0.25, widest=1.82, key=key)
    for (frame, title), rows in zip(canvas.frames, panels, strict=False):
        _write(canvas, frame.x0, frame.y1 + 0.06, title, size=8.5)
        _panel(canvas, frame, rows[x].to_numpy(), rows, colours)
    for frame, _ in canvas.frames[:: canvas.columns]:
        _write(
            canvas, frame.x0 - 0.06, frame.intervaly.mean(), "Density", rotation=90, ha="right", va="center"
        )
    return canvas


def _panel(canvas: Canvas, frame: Bbox, x: Floats, rows: pd.DataFrame, colours: Mapping[str, Any]) -> None:
    """Draw the curves, two spines and the horizontal scale."""
    limits, density, levels = (x.min(), x.max()), rows["density"].to_numpy(), rows["level"].to_numpy()
    heights = frame.y0 + frame.height * density / (1.05 * density.max() or 1)
    points = np.column_stack([np.interp(x, limits, frame.intervalx), heights])
    rules = [[(frame.x0, frame.y1), (frame.x0, frame.y0), (frame.x1, frame.y0)]]
    for tick in locator_for(frame.width).tick_values(*limits):
        if limits[0] <= tick <= limits[1]:
            across = float(np.interp(tick, limits, frame.intervalx))
            rules.append([(across, frame.y0), (across, frame.y0 - _TICK_INCHES)])
            label = f"{tick:g}".replace("-", "−") if abs(tick) > 1e-9 * np.ptp(limits) else "0"
            _write(canvas, across, frame.y0 - 0.17, label, ha="center", color=INK)
    shown, inches = pd.unique(levels), canvas.figure.dpi_scale_trans
    for lines, colour, width in (
        (rules, GREY, 0.6),
        ([points[levels == level] for level in shown], [colours[level] for level in shown], 1.1),
    ):
        canvas.figure.add_artist(LineCollection(lines, colors=colour, linewidths=width, transform=inches))


def _write(canvas: Canvas, x: float, y: float, text: str, **options: Any) -> None:
    canvas.figure.text(x / canvas.width, y / canvas.height, text, **options)
