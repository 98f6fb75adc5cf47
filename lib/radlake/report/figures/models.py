"""The recommended models' curves, in cross-validation and on a test set."""

from collections.abc import Iterator

import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from radlake.report.facts import where
from radlake.report.figures.canvas import BLUE, GREY, ORANGE, Canvas, Chart, Topic, line_key
from radlake.report.wording import named

_SAMPLES = {"cross-validation": BLUE, "test": ORANGE}
_AT_A_DAY = {
    "roc": ("ROC", "False positive rate", "True positive rate"),
    "calibration": ("calibration", "Predicted probability", "Observed share"),
    "decision": ("decision curve", "Threshold probability", "Net benefit"),
}
_OVER_TIME = {"auc": "AUC", "brier": "Brier score"}
_SHARES = (0, 0.25, 0.5, 0.75, 1)
_MOST_ROWS = 4
"""With more models and horizons than this, only each model's first horizon is drawn."""
_UNCORRECTED = (
    "Cross-validated curves are from one repeat, and do not allow for the cell's having been picked."
)


def model_charts(topic: Topic, curves: pd.DataFrame) -> Iterator[Chart]:
    """Draw whichever curves there are."""
    for draw, kinds in ((_at_a_day_chart, _AT_A_DAY), (_over_time_chart, _OVER_TIME)):
        if len(rows := curves[curves["curve"].isin(kinds)]):
            yield draw(topic, named(rows))


def _key(curves: pd.DataFrame, dashed: str) -> dict[str, Artist]:
    key: dict[str, Artist] = {name: line_key(_SAMPLES[name]) for name in curves["sample"].unique()}
    return key | {dashed: line_key(GREY, "--", linewidth=0.8)}


def _at_a_day_chart(topic: Topic, curves: pd.DataFrame) -> Chart:
    drawn = curves
    if crowded := len(curves[["panel", "day"]].drop_duplicates()) > max(
        _MOST_ROWS, curves["panel"].nunique()
    ):
        drawn = curves[curves["day"] == curves.groupby("panel")["day"].transform("min")]
    panels = [
        (panel + f", day {day:,g}" * bool(pd.notna(day)), curve, where(rows, curve=curve))
        for (panel, day), rows in drawn.groupby(["panel", "day"], dropna=False)
        for curve in _AT_A_DAY
    ]
    titles = [f"{name}: {_AT_A_DAY[curve][0]}" for name, curve, _ in panels]
    canvas = Canvas(titles, height=1.8, columns=3, gap=0.7, widest=2.1, key=_key(curves, "treating everyone"))
    for axes, (_, curve, rows) in zip(canvas.axes, panels, strict=False):
        _draw(axes, rows)
        axes.set(xlim=(-0.02, 1.02), xlabel=_AT_A_DAY[curve][1], ylabel=_AT_A_DAY[curve][2])
        if curve == "decision":
            top = max(rows["y"].max(), 0.05)
            axes.axhline(0, color=GREY, linestyle=":", linewidth=1)
            axes.set_ylim(-0.15 * top, 1.08 * top)
        else:
            axes.plot([0, 1], [0, 1], ":", color=GREY, linewidth=1)
            axes.set(ylim=(-0.02, 1.02), xticks=_SHARES, yticks=_SHARES)
    caption = (
        "The recommended model; for survival, of an event by the day shown. ROC curves compare patients of "
        "one centre. Calibration groups people by predicted probability, with 95% intervals. A model is "
        f"useful at the thresholds where it beats treating both everyone and nobody. {_UNCORRECTED}"
    )
    canvas.remarks += ["Only the first horizon is drawn."] * crowded
    return canvas.finish(topic, "model-curves", "ROC, calibration and decision curves", caption, curves)


def _over_time_chart(topic: Topic, curves: pd.DataFrame) -> Chart:
    panels = list(curves.groupby(["panel", "curve"]))
    titles = [f"{panel}: {_OVER_TIME[str(curve)]}" for (panel, curve), _ in panels]
    key = _key(curves, "no model")
    canvas = Canvas(titles, height=1.4, columns=2 if len(panels) % 4 else 4, widest=2.6, key=key)
    for axes, ((_, curve), rows) in zip(canvas.axes, panels, strict=False):
        _draw(axes, rows)
        if curve == "auc":
            axes.axhline(0.5, color=GREY, linestyle="--", linewidth=0.8)
            axes.locator_params("y", nbins=6)
            axes.set_ylim(min(0.4, axes.get_ylim()[0]), 1.02)
        axes.set(xlim=(0, None), ylim=(None if curve == "auc" else 0, None))
    canvas.label("Days")
    caption = (
        "The recommended model, for an event by each day, with 95% intervals at the horizons. A higher AUC "
        f"and a lower Brier score are better. {_UNCORRECTED}"
    )
    return canvas.finish(topic, "over-time", "Time-dependent AUC and Brier score", caption, curves)


def _draw(axes: Axes, rows: pd.DataFrame) -> None:
    for (sample, series), own in rows.groupby(["sample", "series"]):
        colour, x, y = _SAMPLES[str(sample)], own["x"].to_numpy(), own["y"].to_numpy()
        if own["curve"].iloc[0] == "roc":
            x, y = [0, *x], [0, *y]
        axes.plot(
            x,
            y,
            "-" if series == "model" else "--",
            color=colour,
            linewidth=1.3 if series == "model" else 0.8,
        )
        if len(marked := own if own["curve"].iloc[0] == "calibration" else own.dropna(subset="ci_low")):
            axes.vlines(
                marked["x"], marked["ci_low"], marked["ci_high"], color=colour, linewidth=0.8, alpha=0.7
            )
            axes.plot(marked["x"], marked["y"], "o", color=colour, markersize=3)
