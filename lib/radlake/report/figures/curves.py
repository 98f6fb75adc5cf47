"""Kaplan-Meier and calibration curves."""

import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from radlake.keys import NONE
from radlake.report.facts import SMALLEST_GROUP, where
from radlake.report.figures.canvas import (
    BLUE,
    GREY,
    ORANGE,
    Canvas,
    Chart,
    Topic,
    line_key,
)
from radlake.report.wording import AS_PUBLISHED, named, p_value

_RISKS = {"low": BLUE, "high": ORANGE}


def survival_chart(topic: Topic, survival: pd.DataFrame, *, tested: bool = False) -> Chart:
    """Draw the chosen cells' Kaplan-Meier curves, with the numbers at risk beneath."""
    survival = named(survival)
    panels = list(survival.groupby(["panel", "method"], sort=False))
    key: dict[str, Artist] = {f"{risk} risk": line_key(colour) for risk, colour in _RISKS.items()}
    titles = [_title(*names) for names, _ in panels]
    canvas = Canvas(titles, height=1.8, columns=2, left=0.8, gap=0.8, below=1.0, key=key)
    for axes, (_, rows) in zip(canvas.axes, panels, strict=False):
        days = rows["day"].drop_duplicates().to_numpy()
        ticks = days[:: 20 if len(days) > 70 else 10]
        _under(axes, "At risk", None, line=0, weight="bold")
        for line, (risk, colour) in enumerate(_RISKS.items(), 1):
            own = where(rows, risk_group=risk)
            axes.step(own["day"], own["survival"], where="post", color=colour)
            _under(axes, risk, None, line=line, color=colour)
            for day, count in own.loc[own["day"].isin(ticks), ["day", "n_at_risk"]].itertuples(index=False):
                _under(axes, f"{count:,}", day, line=line, color=colour)
        clear_above = rows["survival"][rows["day"] > 0.6 * days[-1]].max() < 0.8
        x, y, side = (0.98, 0.92, "right") if clear_above else (0.03, 0.04, "left")
        axes.text(x, y, f"log-rank p {p_value(rows['logrank_p'].iloc[0])}", ha=side, transform=axes.transAxes)
        axes.set_yticks([0, 0.25, 0.5, 0.75, 1])
        axes.set(xticks=ticks, xlim=(0, 1.01 * days[-1]), ylim=(0, 1.02), xlabel="Days", ylabel="Survival")
    split = (
        "in-sample risk, split at its median"
        if topic.protocol == AS_PUBLISHED
        else "out-of-fold risk, split at each centre's median; patients whose folds all failed are left "
        "out. The log-rank test is stratified by centre, with its variance raised for the "
        "overlap of the training folds"
    )
    about = (
        "The test set, split at the median risk of the training patients. The log-rank test is stratified "
        "by centre."
        if tested
        else f"The recommended cell, by {split}. The p-value does not allow for any picking of that cell."
    )
    caption = (
        f"{about} "
        "Curves are read at evenly spaced days, without censoring marks, and end when few are left at risk."
    )
    return canvas.finish(
        topic,
        "kaplan-meier" + "-test" * tested,
        "Kaplan-Meier curves" + " of the test set" * tested,
        caption,
        survival,
    )


def _title(panel: object, method: object) -> str:
    return str(panel) if method == NONE else f"{panel}: {method}"


def _under(
    axes: Axes, text: str, day: float | None, *, line: int, color: str = "k", weight: str = "normal"
) -> None:
    """Write an entry of the table of numbers at risk; without a day, the heading of its line."""
    place, align = ((0, 0), "right") if day is None else ((day, 0), "center")
    offset = (-16 if day is None else 0, -38 - 11 * line)
    axes.annotate(text, place, offset, textcoords="offset points", ha=align, color=color, weight=weight)


def calibration_chart(topic: Topic, calibration: pd.DataFrame) -> Chart:
    """Draw the observed share of the positive class against the chosen cells' predicted probability."""
    calibration = named(calibration)
    panels = list(calibration.groupby(["panel", "method"], sort=False))
    canvas = Canvas([_title(*names) for names, _ in panels], height=2, columns=3, widest=2.2)
    for axes, (_, rows) in zip(canvas.axes, panels, strict=False):
        axes.plot([0, 1], [0, 1], ":", color=GREY, linewidth=1)
        axes.plot(rows["predicted_share"], rows["observed_share"], color=BLUE, linewidth=0.8)
        sizes = 10 + 60 * rows["n_scans"] / rows["n_scans"].max()
        axes.scatter(rows["predicted_share"], rows["observed_share"], sizes, BLUE, linewidths=0)
    canvas.label("Predicted probability", "Observed share")
    caption = (
        "Out-of-fold probabilities of the recommended cell, in ten bins; a dot grows with its number of "
        f"scans. Bins of fewer than {SMALLEST_GROUP} scans are left out."
    )
    return canvas.finish(topic, "calibration", "Calibration", caption, calibration)
