"""The flow of people from delivery to analysis."""

import textwrap
from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from radlake.report.facts import COMPARISON, PLACE, Facts, where
from radlake.report.figures.canvas import GREY, INK, Canvas, Chart, Topic, shortened, slug
from radlake.report.wording import NO_EXPERIMENT, counted, place_name

MOST_CAUSES = 4
_LINE_INCHES = 0.15
_BOX = {"boxstyle": "square,pad=0.5", "linewidth": 0.7}


class _Step(NamedTuple):
    """A count of people, and why those of the step before who are not in it were lost."""

    label: str
    n_people: int
    loss: str = ""
    causes: tuple[str, ...] = ()


def flow_charts(facts: Facts) -> Iterator[Chart]:
    """Draw the flow into each experiment's largest comparison; without experiments, into the cohort."""
    steps = [
        _Step("Delivered", facts.n_delivered),
        _Step(
            "With an accepted scan",
            facts.n_accepted,
            "No scan accepted",
            _causes(facts.lost, "n_people", "person", "people"),
        ),
        _Step(
            "In the cohort", facts.people["n_people"].iloc[-1], "Left out by the study file's cohort rules"
        ),
    ]
    ranked = facts.ranking[facts.ranking["kind"] != NO_EXPERIMENT]
    largest = ranked.sort_values("n_subjects", ascending=False, kind="stable").drop_duplicates("experiment")
    for row in largest.sort_index().to_dict("records"):
        own = where(facts.exclusions, **{part: row[part] for part in ("experiment", *PLACE)})
        n_tested = int(where(facts.test_sets, **{part: row[part] for part in COMPARISON})["n_subjects"].sum())
        training = [_Step("Training set", row["n_subjects"], "Scored as the test set")] * bool(n_tested)
        last = _Step(
            "Analysed",
            row["n_subjects"] + n_tested,
            "Outside the subgroup, or left out",
            _causes(own, "n_scans", "scan"),
        )
        about = f"Experiment {shortened(row['experiment'])}, {shortened(place_name(row))}"
        yield _flow_chart(Topic(slug(row["experiment"]), about), [*steps, last, *training])
    if largest.empty and facts.n_delivered:
        yield _flow_chart(Topic("", "The whole study"), steps)


def _causes(rows: pd.DataFrame, count: str, *nouns: str) -> tuple[str, ...]:
    totals = rows.groupby("cause")[count].sum().nlargest(MOST_CAUSES)
    return tuple(f"– {cause} ({counted(total, *nouns)})" for cause, total in totals.items())


def _flow_chart(topic: Topic, steps: list[_Step]) -> Chart:
    losses = [before.n_people - step.n_people for before, step in zip(steps[:1] + steps, steps, strict=False)]
    sides = [
        [f"{step.loss}: {lost:,}", *(line for cause in step.causes for line in textwrap.wrap(cause, 46))]
        * bool(lost > 0)
        for step, lost in zip(steps, losses, strict=True)
    ]
    gaps = [0.55 + _LINE_INCHES * max(len(side), 1) for side in sides[1:]]
    canvas = Canvas([""], height=sum(gaps) + 0.4, left=0.1, below=0.05, widest=4.1)
    (axes,) = canvas.axes
    axes.set(xlim=(0, 4.1), ylim=(sum(gaps) + 0.2, -0.2))
    axes.set_axis_off()
    arrow, y = {"arrowstyle": "-|>", "color": GREY, "linewidth": 0.7, "shrinkA": 0, "shrinkB": 0}, 0.0
    for step, side, gap in zip(steps, sides, [0.0, *gaps], strict=True):
        y += gap
        box = _BOX | {"facecolor": "#f5f7f9", "edgecolor": INK}
        axes.text(
            0.75,
            y,
            f"{step.label}\n{counted(step.n_people, 'person', 'people')}",
            ha="center",
            va="center",
            bbox=box,
        )
        if gap:
            axes.annotate("", (0.75, y - 0.18), (0.75, y - gap + 0.18), arrowprops=arrow)
        if side:
            axes.annotate("", (1.44, y - gap / 2), (0.75, y - gap / 2), arrowprops=arrow)
            box = _BOX | {"facecolor": "white", "edgecolor": GREY}
            axes.text(1.5, y - gap / 2, "\n".join(side), va="center", size=7.5, bbox=box)
    data = pd.DataFrame(
        {
            "step": [each.label for each in steps],
            "n_people": [each.n_people for each in steps],
            "n_lost": losses,
        }
    )
    caption = (
        "People at each step. Files that name nobody are not counted, and one person may have several causes."
    )
    return canvas.finish(topic, "flow", "From delivery to analysis", caption, data)
