"""A grid of panels with a title and a legend, laid out by arithmetic and saved as SVG.

Matplotlib's layout engines draw a figure twice; measuring the few labels that matter is much faster.
"""

import io
import re
import textwrap
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from math import ceil
from typing import Any

import pandas as pd
from matplotlib import colormaps, style
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.textpath import text_to_path
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import Bbox

from radlake.report.wording import AS_PUBLISHED

MAX_PANELS = 24
MAX_LABEL = 44
WIDTH_INCHES = 8.4
LINE_INCHES = 0.16

INK, GREY, PALE = "#1d2733", "#79838f", "#dfe3e8"
BLUE, ORANGE, GREEN = "#0072b2", "#d55e00", "#009e73"
_COLOUR_BLIND_SAFE = [BLUE, ORANGE, GREEN, "#cc79a7", "#e69f00", "#56b4e9", "#5b3a8c"]

_STYLE = {
    "font.size": 8,
    "font.sans-serif": ["Arial", "Helvetica", "Liberation Sans", "DejaVu Sans"],
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "radlake",
    "axes.titlesize": 8.5,
    "axes.titley": 1.0,
    "axes.titlepad": 4,
    "axes.linewidth": 0.6,
    "axes.edgecolor": GREY,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#eef0f3",
    "lines.linewidth": 1.3,
    "legend.frameon": False,
    **{f"{axis}tick.{key}": value for axis in "xy" for key, value in (("color", GREY), ("labelcolor", INK))},
    **{f"{axis}tick.major.size": 2.5 for axis in "xy"},
}


@dataclass(frozen=True)
class Chart:
    """A finished figure.

    Attributes:
        name: The stem of its files.
        data: What it draws, including any panels and rows that it had no room for.
    """

    name: str
    title: str
    caption: str
    data: pd.DataFrame
    svg: bytes
    size_inches: tuple[float, float]


@dataclass(frozen=True)
class Topic:
    """What a figure is about, as its file name starts and as the figure itself says."""

    stem: str
    subtitle: str
    protocol: str = ""

    @classmethod
    def of(cls, experiment: str, protocol: str) -> "Topic":
        """Label the figures of one experiment under one protocol."""
        caveat = ": scores are optimistic" if protocol == AS_PUBLISHED else ""
        subtitle = f"Experiment {shortened(experiment)}, {protocol} protocol{caveat}"
        return cls(f"{slug(experiment)}-{protocol}", subtitle, protocol)


@contextmanager
def styled() -> Iterator[None]:
    """Draw in the report's style, whatever the user's own settings are."""
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        # Text stays text in the SVG, so the viewer's fonts supply what ours lack.
        warnings.filterwarnings("ignore", "Glyph .* missing from font|Matplotlib currently does not support")
        yield


def shortened(text: object, length: int = MAX_LABEL) -> str:
    """Fit a user's text into a label, without the control characters that XML forbids."""
    plain = re.sub(r"[\x00-\x1f\ufffe\uffff]", " ", str(text))
    return plain if len(plain) <= length else f"{plain[: length // 2]}…{plain[1 - length // 2 :]}"


def slug(text: str) -> str:
    """Make a user's text safe as part of a file name."""
    return re.sub(r"[^a-z0-9]+", "-", text.lower())[:40].strip("-")


def inches_of(labels: Iterable[str]) -> float:
    """Measure the widest label, with room for a viewer whose font is wider."""
    font = FontProperties()
    widths = [text_to_path.get_text_width_height_descent(label, font, False)[0] for label in labels]
    return 1.08 * max(widths, default=0) / 72


def colours_of(levels: Iterable[str], among: Sequence[str] = ()) -> dict[str, Any]:
    """Give each level a colour, in the order of their first appearance.

    Args:
        among: The study's centres. If the levels are some of them, each has one colour in every figure.
    """
    wanted = list(dict.fromkeys(levels))
    paired = [colormaps["tab20"](index) for index in (*range(0, 20, 2), *range(1, 20, 2))]
    names = among if set(wanted) <= set(among) and len(among) <= len(paired) else wanted
    palette: Sequence[Any] = _COLOUR_BLIND_SAFE if len(names) <= len(_COLOUR_BLIND_SAFE) else paired
    return {name: palette[names.index(name) % len(palette)] for name in wanted}


def locator_for(inches: float) -> MaxNLocator:
    """Choose round ticks for an axis of this length."""
    return MaxNLocator(min(7, max(4, int(inches * 3))), steps=[1, 2, 5, 10])


def line_key(colour: Any, linestyle: Any = "-", **options: Any) -> Line2D:
    """Make a legend's sample of a line."""
    return Line2D([], [], color=colour, linestyle=linestyle, **options)


def dot_key(colour: Any, marker: str = "o", **options: Any) -> Line2D:
    """Make a legend's sample of a marker."""
    return line_key(colour, "", marker=marker, markersize=5, **options)


class Canvas:
    """Panels of one size, filled row by row.

    Attributes:
        frames: The place in inches and the title of each panel, up to `MAX_PANELS`.
    """

    def __init__(
        self,
        titles: Sequence[str],
        *,
        height: float,
        columns: int = 4,
        left: float = 0.6,
        gap: float = 0.55,
        below: float = 0.45,
        widest: float = 3.3,
        key: Mapping[str, Artist] | None = None,
    ) -> None:
        """Lay out the panels; lengths are in inches.

        Args:
            titles: Each panel's.
            height: Of a panel.
            columns: The most panels in a row.
            left: Room for the labels of the first column.
            gap: Between columns.
            below: Room under each row.
            widest: The greatest width of a panel.
            key: The legend's samples, by label.
        """
        self.remarks = [f"The first {MAX_PANELS} of {len(titles)} panels are drawn."] * (
            len(titles) > MAX_PANELS
        )
        titles = titles[:MAX_PANELS]
        rows = ceil(len(titles) / columns)
        self.columns = columns = ceil(len(titles) / rows)
        width = min(widest, (WIDTH_INCHES - left - 0.2 - gap * (columns - 1)) / columns)
        wrapped = [textwrap.wrap(shortened(title, 2 * MAX_LABEL), int(width * 17)) for title in titles]
        above = 0.08 + LINE_INCHES * max(map(len, wrapped))
        self.width = max(left + columns * (width + gap) - gap + 0.2, 4.4)
        labels = [shortened(label) for label in key or ()]
        per_line = max(1, int((self.width - 0.2) / (inches_of(labels) + 0.36)))
        top = 0.44 + (LINE_INCHES * ceil(len(labels) / per_line) + 0.06 if labels else 0)
        self.height = top + rows * (above + height + below)
        self.figure = Figure(figsize=(self.width, self.height))
        self.frames: list[tuple[Bbox, str]] = []
        for index, lines in enumerate(wrapped):
            row, column = divmod(index, columns)
            bottom = self.height - top - (row + 1) * (above + height) - row * below
            self.frames.append(
                (Bbox.from_bounds(left + column * (width + gap), bottom, width, height), "\n".join(lines))
            )
        if key:
            self.figure.legend(
                list(key.values()),
                labels,
                loc="upper left",
                bbox_to_anchor=(0.08 / self.width, 1 - 0.38 / self.height),
                ncols=per_line,
                borderaxespad=0,
                labelspacing=0.35,
                columnspacing=1.3,
                handlelength=1.6,
                handletextpad=0.5,
            )

    @cached_property
    def axes(self) -> list[Axes]:
        """One for each frame."""
        return [self._panel(*frame) for frame in self.frames]

    def _panel(self, frame: Bbox, title: str) -> Axes:
        left, bottom, width, height = frame.bounds
        box = (left / self.width, bottom / self.height, width / self.width, height / self.height)
        axes = self.figure.add_axes(box)
        axes.set_title(title, loc="left")
        # Placed here, labels spare matplotlib from measuring every tick.
        axes.xaxis.set_label_coords(0.5, -0.23 / height)
        axes.yaxis.set_label_coords(-0.42 / width, 0.5)
        for axis, inches in ((axes.xaxis, width), (axes.yaxis, height)):
            axis.set_major_locator(locator_for(inches))
        return axes

    def label(self, x: str, y: str = "") -> None:
        """Name the horizontal axis of the lowest panels, and the vertical axis of the first column."""
        for axes in self.axes[-self.columns :]:
            axes.set_xlabel(x)
        for axes in self.axes[:: self.columns]:
            axes.set_ylabel(y)

    def finish(self, topic: Topic, name: str, title: str, caption: str, data: pd.DataFrame) -> Chart:
        """Add the title, and save."""
        for line, (text, points, weight) in enumerate([(title, 9.5, "bold"), (topic.subtitle, 8, "normal")]):
            size = min(points, 7.6 * (self.width - 0.2) / (inches_of([text]) or 1))
            colour = ORANGE if line and topic.protocol == AS_PUBLISHED else INK
            height = 1 - (0.16 + 0.15 * line) / self.height
            self.figure.text(0.1 / self.width, height, text, size=size, weight=weight, color=colour)
        svg = io.BytesIO()
        self.figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
        caption = " ".join([caption, *self.remarks, *["The CSV has everything."] * bool(self.remarks)])
        data = data.drop(columns=["panel", "method"], errors="ignore")
        stem = f"{topic.stem}-{name}".strip("-")
        return Chart(
            stem, f"{title}. {topic.subtitle}", caption, data, svg.getvalue(), (self.width, self.height)
        )
