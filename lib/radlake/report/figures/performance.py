"""Figures of how well each method predicts the outcome."""

from collections.abc import Iterator, Sequence
from itertools import cycle

import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from radlake.keys import NONE
from radlake.models.options import UNSEEN
from radlake.report.facts import COMPARISON, METHOD, where
from radlake.report.figures.canvas import (
    BLUE,
    GREEN,
    GREY,
    INK,
    ORANGE,
    Canvas,
    Chart,
    Topic,
    colours_of,
    dot_key,
    line_key,
)
from radlake.report.figures.rows import MethodRows
from radlake.report.wording import chance_of, metric_name, named

_BASELINES = {"clinical": (GREEN, "--"), "volume": ("#cc79a7", "-."), "centre": ("#e69f00", "--")}
_RANKING_COLUMNS = [
    *("metric", "place", "n_subjects", "value", "ci_low", "ci_high", "told_apart", "centre_signal", "merit"),
    *("corrected_value", "corrected_ci_low", "corrected_ci_high", "gain", "gain_ci_low", "gain_ci_high"),
]


def ranking_chart(topic: Topic, ranking: pd.DataFrame, baselines: pd.DataFrame) -> Chart:
    """Draw every method's score and interval in every sequence."""
    ranking, baselines, metric = named(ranking), named(baselines), ranking["metric"].iloc[0]
    chance = chance_of(metric)
    picked = ranking["n_methods"].max() > 1
    key: dict[str, Artist] = {"recommended" if picked else "the only method": dot_key(ORANGE)}
    key["its corrected score"] = dot_key(INK, "D")
    if picked:
        key |= {"tied with it": dot_key(BLUE), "clearly behind it": dot_key(GREY, markerfacecolor="white")}
    key |= {f"{name} baseline": line_key(*_BASELINES[name]) for name in baselines["baseline"]}
    key |= {"chance": line_key(GREY, ":")} if chance else {}
    canvas = MethodRows(ranking, ranking["place"], key=key)
    for axes, rows in canvas.panels():
        first, worse = rows["place"] == 1, rows["told_apart"].eq(True).fillna(False)
        for own, colour, face in (
            (first, ORANGE, ORANGE),
            (~first & ~worse, BLUE, BLUE),
            (worse, GREY, "white"),
        ):
            axes.hlines(rows["y"][own], rows["ci_low"][own], rows["ci_high"][own], color=colour, linewidth=1)
            axes.plot(rows["value"][own], rows["y"][own], "o", color=colour, mfc=face, markersize=4.5)
        axes.plot(rows["corrected_value"], rows["y"], "D", color=INK, markersize=3)
        for baseline in where(baselines, panel=rows["panel"].iloc[0]).to_dict("records"):
            colour, linestyle = _BASELINES[baseline["baseline"]]
            axes.axvline(baseline["value"], color=colour, linestyle=linestyle, linewidth=1, zorder=1)
        if chance:
            axes.axvline(chance, color=GREY, linestyle=":", linewidth=1, zorder=1)
    canvas.share_scale(metric_name(metric))
    caption = (
        "Held-out scores with 95% intervals, averaged over discretizations. Methods are placed, and tied, by "
        "their score less a penalty for the batch effects that they leave, so the recommended one need not "
        "score highest. Quote the corrected score, which allows for its having been picked."
    )
    data = pd.concat([ranking[[*COMPARISON, *METHOD, *_RANKING_COLUMNS]], *[baselines][: len(baselines)]])
    return canvas.finish(topic, "ranking", "Methods by sequence", caption, data)


def unseen_chart(topic: Topic, unseen: pd.DataFrame, centres: Sequence[str]) -> Chart:
    """Draw each method's cross-validated score beside its scores at held-out centres."""
    unseen, metric = named(unseen), unseen["metric"].iloc[0].removesuffix(UNSEEN)
    colours = colours_of(sorted(unseen["centre"]), centres)
    key: dict[str, Artist] = {"cross-validation without it, on average": dot_key(INK, "|", markeredgewidth=2)}
    key |= {f"held out: {centre}": dot_key(colour) for centre, colour in colours.items()}
    canvas = MethodRows(unseen, -unseen["value"], key=key)
    for axes, rows in canvas.panels():
        reach = rows.groupby("y")["value"].agg(["min", "max"])
        axes.hlines(reach.index, reach["min"], reach["max"], color=GREY, linewidth=0.6)
        for centre, own in rows.groupby("centre"):
            axes.plot(own["value"], own["y"], "o", color=colours[str(centre)], markersize=4.5, alpha=0.9)
        once = rows.groupby("y", as_index=False)["validation_value"].mean()
        axes.plot(once["validation_value"], once["y"], "|", color=INK, markersize=9, markeredgewidth=2)
        if chance := chance_of(metric):
            axes.axvline(chance, color=GREY, linestyle=":", linewidth=1, zorder=1)
    canvas.share_scale(metric_name(metric))
    caption = (
        "The score at each centre that the model never saw, beside the mean cross-validated score of the "
        "other centres; means over discretizations. Small centres scatter widely by chance: the first screen "
        "says whether a drop is clear."
    )
    return canvas.finish(topic, "unseen-centres", "Validation against unseen centres", caption, unseen)


def aic_charts(topic: Topic, ranking: pd.DataFrame) -> Iterator[Chart]:
    """Draw concordance against the Cox AIC, and the Poisson model's error against its AIC."""
    score = metric_name(ranking["metric"].iloc[0])
    aic = "cox_aic" if ranking["model"].iloc[0] == "cox" else "poisson_aic"
    names = {"cox_aic": "Cox AIC", "poisson_aic": "Poisson AIC", "value": score, "mse": "Poisson MSE"}
    for name, x, y, best in (
        ("concordance-aic", aic, "value", "upper"),
        ("mse-aic", "poisson_aic", "mse", "lower"),
    ):
        if canvas := _scatter(ranking, x, y):
            canvas.label(names[x], names[y])
            caption = (
                f"One point per method, averaged over discretizations; the {best} left is best. The AIC "
                "comes from the fit on all subjects, and compares only within a panel."
            )
            data = ranking[[*COMPARISON, *METHOD, "place", x, y]]
            yield canvas.finish(topic, name, f"{names[y]} against {names[x]}", caption, data)


def signal_charts(topic: Topic, ranking: pd.DataFrame) -> Iterator[Chart]:
    """Draw the score against each measure of the centre signal that a method leaves."""
    measures = {
        "centre_signal": (
            "batch-effects",
            "Share with a batch effect",
            "the share of features that differ between batches in held-out patients, after the protected "
            "covariates; chance gives 0.05",
        ),
        "identification": (
            "identification",
            "Identification above null",
            "the balanced accuracy of centre identification minus the mean of its null",
        ),
    }
    for x, (name, label, meaning) in measures.items():
        if canvas := _scatter(ranking, x, "value"):
            canvas.label(label, metric_name(ranking["metric"].iloc[0]))
            caption = (
                f"One point per method; the upper left is best. Centre signal is {meaning}. The ranking's "
                "intervals show how much of the vertical spread is noise."
            )
            title = f"Performance against centre signal: {name.replace('-', ' ')}"
            data = ranking[[*COMPARISON, *METHOD, "place", x, "value"]]
            yield canvas.finish(topic, f"performance-{name}", title, caption, data)


def _scatter(ranking: pd.DataFrame, x: str, y: str) -> Canvas | None:
    """Tell normalizations apart by colour and harmonizations by shape; None without two points to compare."""
    points = named(ranking.dropna(subset=[x, y]))
    if not points.duplicated("panel").any():
        return None
    normalizations, harmonizations = (
        sorted(set(points[part]), key=lambda n: (n != NONE, n)) for part in METHOD
    )
    markers = dict(zip(harmonizations, cycle("os^vDPX<>*")))
    key: dict[str, Artist] = {}
    if len(normalizations) > 1:
        colours = {NONE: INK} | colours_of(name for name in normalizations if name != NONE)
        key |= {
            name.replace(NONE, "no normalization", name == NONE): dot_key(colours[name])
            for name in normalizations
        }
        points["colour"] = [colours[name] for name in points["normalization"]]
        shades = dict.fromkeys(harmonizations, GREY)
    else:
        shades = {NONE: INK} | colours_of(name for name in harmonizations if name != NONE)
        points["colour"] = [shades[name] for name in points["harmonization"]]
    for name in harmonizations if len(harmonizations) > 1 else ():
        key["no harmonization" if name == NONE else name] = dot_key(shades[name], markers[name])
    key["recommended"] = line_key(
        INK, "", marker="o", markersize=9, markerfacecolor="none", markeredgewidth=0.8
    )
    canvas = Canvas(list(points["panel"].unique()), height=1.9, columns=3, key=key)
    for axes, (_, rows) in zip(canvas.axes, points.groupby("panel", sort=False), strict=False):
        _points(axes, rows.assign(x=rows[x], y=rows[y]), markers)
    return canvas


def _points(axes: Axes, rows: pd.DataFrame, markers: dict[str, str]) -> None:
    for harmonization, own in rows.groupby("harmonization"):
        marker = markers[str(harmonization)]
        axes.scatter(
            own["x"], own["y"], 26, list(own["colour"]), marker=marker, edgecolors="white", linewidths=0.4
        )
    first = rows[rows["place"] == 1]
    axes.plot(first["x"], first["y"], "o", color=INK, markersize=10, mfc="none", markeredgewidth=0.8)
    axes.margins(0.1)
    axes.grid()
