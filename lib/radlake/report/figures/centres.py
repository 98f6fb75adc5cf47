"""Figures of what the features still reveal about where a scan was made."""

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter

from radlake.keys import NONE
from radlake.report.facts import where
from radlake.report.figures.canvas import (
    BLUE,
    GREEN,
    GREY,
    INK,
    ORANGE,
    PALE,
    Canvas,
    Chart,
    Topic,
    dot_key,
    line_key,
)
from radlake.report.figures.rows import MethodRows
from radlake.report.wording import named

_VERDICTS = {"centre signal": ORANGE, "within null": BLUE, "below null": GREEN, "uninformative": GREY}
_FAMILIES = {"all": INK, "firstorder": BLUE, "texture": ORANGE}


def effects_chart(effects: pd.DataFrame) -> Chart:
    """Draw the share of features that differ between batches, in held-out patients and in sample."""
    effects = named(effects)
    effects["panel"] += ", by " + effects["batch_variable"]
    key = {
        "held out": dot_key(BLUE),
        "the same patients, unharmonized": dot_key(ORANGE, "|", markeredgewidth=2),
        "in sample": dot_key(GREY, markerfacecolor="white"),
        "chance": line_key(GREY, ":"),
    }
    canvas = MethodRows(effects, effects["share_held_out"].fillna(effects["share_in_sample"]), key=key)
    for axes, rows in canvas.panels():
        axes.hlines(rows["y"], rows["share_held_out_none"], rows["share_held_out"], color=GREY, linewidth=0.8)
        axes.plot(rows["share_held_out_none"], rows["y"], "|", color=ORANGE, markersize=8, markeredgewidth=2)
        axes.plot(rows["share_in_sample"], rows["y"], "o", color=GREY, mfc="white", markersize=5.5)
        axes.plot(rows["share_held_out"], rows["y"], "o", color=BLUE, markersize=4)
        axes.axvline(
            rows["share_by_chance"].fillna(0.05).mean(), color=GREY, linestyle=":", linewidth=1, zorder=1
        )
        axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    canvas.share_scale("Features affected")
    caption = (
        "Features that differ between batches (Anderson-Darling p < 0.05), averaged over discretizations. "
        "Held out, half of each batch is harmonized by a fit of the other half, and tested; the mean of "
        "repeated splits is what new patients can expect. In sample, the fit has seen the patients, which "
        "flatters it."
    )
    return canvas.finish(
        Topic("", "Reference scans; lower is better"),
        "batch-effects",
        "Batch effects left by each method",
        caption,
        effects,
    )


def identification_chart(topic: Topic, results: pd.DataFrame) -> Chart:
    """Draw each method's accuracy at naming the centre, beside its null."""
    results = named(results)
    key: dict[str, Artist] = {
        verdict: dot_key(colour)
        for verdict, colour in _VERDICTS.items()
        if verdict in set(results["verdict"])
    }
    key |= {"95% of shuffled-label scores": Patch(color=PALE), "1 / number of levels": line_key(GREY, ":")}
    canvas = MethodRows(results, results["value"], key=key)
    for axes, rows in canvas.panels():
        axes.hlines(rows["y"], rows["null_low"], rows["null_high"], color="#cfd5dc", linewidth=8, zorder=1)
        for verdict, own in rows.groupby("verdict"):
            colour = _VERDICTS[str(verdict)]
            axes.hlines(own["y"], own["ci_low"], own["ci_high"], color=colour, linewidth=1)
            axes.plot(own["value"], own["y"], "o", color=colour, markersize=4.5)
        axes.axvline(rows["chance"].iloc[0], color=GREY, linestyle=":", linewidth=1, zorder=1)
        axes.set_xlim(-0.03, 1.03)
    canvas.label("Balanced accuracy")
    caption = (
        "A forest tries to tell where each scan was made; lower is better. The null is the whole pipeline, "
        "harmonization included, rerun on shuffled labels. A method is uninformative when that null is "
        "itself far from chance. Each method is shown at its most revealing discretization, with a 95% "
        "interval."
    )
    return canvas.finish(topic, "identification", "Centre identification beside its null", caption, results)


def similarity_chart(topic: Topic, similarity: pd.DataFrame) -> Chart:
    """Draw the share of features that are alike between centres, as bars by method and kind of feature."""
    similarity = named(similarity)
    families = [name for name in _FAMILIES if name in set(similarity["family"])]
    key: dict[str, Artist] = {
        f"{name.replace('firstorder', 'first-order')} features": Patch(color=_FAMILIES[name])
        for name in families
    }
    key["all, with shuffled labels"] = dot_key(GREEN, "|", markeredgewidth=2)
    order = -similarity["value"].where(similarity["family"] == "all")
    canvas = MethodRows(similarity, order, key=key, row_inches=0.24)
    for axes, rows in canvas.panels():
        for index, name in enumerate(families):
            own = where(rows, family=name)
            heights = own["y"] + (index - (len(families) - 1) / 2) * 0.27
            axes.hlines(heights, 0, own["value"], color=_FAMILIES[name], linewidth=4)
        null = where(rows, family="shuffled")
        axes.plot(null["value"], null["y"], "|", color=GREEN, markersize=12, markeredgewidth=2)
        axes.update_datalim([(0, 0), (0.05, 0)])
        axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    canvas.share_scale("Features alike between centres")
    caption = (
        "The share of features and centre pairs whose Jensen-Shannon divergence is under the threshold; "
        "higher is better. Shuffled labels show the share that these sample sizes give when centres do not "
        "differ at all."
    )
    return canvas.finish(topic, "similar-features", "Features alike between centres", caption, similarity)


def divergence_chart(topic: Topic, divergences: pd.DataFrame) -> Chart:
    """Draw the mean divergence of each feature family, untreated and after the method in first place."""
    divergences = named(divergences)
    panels = list(divergences.groupby("panel", sort=False))
    titles = [f"{panel}: {rows.loc[rows['place'].idxmin(), 'method']}" for panel, rows in panels]
    key: dict[str, Artist] = {NONE: Patch(color=GREY), "first place": Patch(color=BLUE)}
    canvas = Canvas(titles, height=1.5, columns=3, below=0.65, key=key)
    for axes, (_, rows) in zip(canvas.axes, panels, strict=False):
        families = pd.Index(sorted(set(rows["family"])))
        for own, shift, colour in ((where(rows, method=NONE), -0.2, GREY), (where(rows, place=1), 0.2, BLUE)):
            axes.bar(
                families.get_indexer(pd.Index(own["family"])) + shift,
                own["mean_divergence"],
                0.38,
                color=colour,
            )
        axes.set_xticks(np.arange(len(families)), families, rotation=40, ha="right", rotation_mode="anchor")
        axes.set_ylim(0, 1.05 * divergences["mean_divergence"].max() or 1)
    canvas.label("", "Mean divergence, nats")
    caption = (
        "Jensen-Shannon divergence, averaged over features, centre pairs and discretizations; lower is "
        "better."
    )
    return canvas.finish(topic, "divergence", "Divergence by feature family", caption, divergences)
