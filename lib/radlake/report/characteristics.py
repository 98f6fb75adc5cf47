"""Describes the cohort as a paper's first table does: a column for each centre, a row for each variable."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress

import numpy as np
import pandas as pd

from radlake.errors import Refusal
from radlake.harmonize.batches import labels_of
from radlake.models.kinds import Survival
from radlake.readers.outcomes import survival_outcome
from radlake.report.facts import SMALLEST_GROUP
from radlake.report.wording import MISSING, percent
from radlake.study.shareable import from_subject
from radlake.study.study import Study

EVERYONE = "All"
MOST_CENTRES = 10
MOST_LEVELS = 8
FEWEST_FOR_QUARTILES = 5

_Line = tuple[str, Callable[[pd.Index], str]]
"""A row's label, and how to describe a group of people in it."""


def characteristics(study: Study, cohort: pd.DataFrame, sets: Mapping[str, pd.Series]) -> pd.DataFrame:
    """Return the table as text. Each person counts once, with the values of their first visit.

    Args:
        sets: Further columns, each marking its scans, such as a test set.
    """
    people = cohort.sort_values("visit", kind="stable").drop_duplicates("person_id")
    sizes = people["centre"].value_counts()
    centres = sorted(sizes[sizes >= SMALLEST_GROUP].index[:MOST_CENTRES]) if len(sizes) > 1 else []
    columns = [(EVERYONE, people.index)]
    columns += [(centre, people.index[people["centre"] == centre]) for centre in centres]
    columns += [
        (name, people.index[own.reindex(people.index, fill_value=False)]) for name, own in sets.items()
    ]
    lines: list[_Line] = [("People", lambda index: f"{len(index):,}")]
    for name in _variables(study, people):
        lines += _lines(name, people[name])
    lines += _follow_up(study, people)
    shown = [(name, index) for name, index in columns if len(index) >= SMALLEST_GROUP]
    cells = [[describe(index) for _, index in shown] for _, describe in lines]
    return pd.DataFrame(cells, [label for label, _ in lines], [name for name, _ in shown])


def _variables(study: Study, people: pd.DataFrame) -> list[str]:
    """Name the clinical and batch variables, without survival outcomes and what could name a person."""
    outcomes = {
        name for each in study.experiments if isinstance(each, Survival) for name in each.outcome_columns()
    }
    names = dict.fromkeys([*study.imported_columns(), *study.variables, *study.harmonization.variables()])
    return [
        name
        for name in names
        if name in people and name not in {"centre", *outcomes} and not from_subject(study, name)
    ]


def _share(marked: pd.Series) -> Callable[[pd.Index], str]:
    return lambda index: f"{marked[index].sum():,} ({percent(marked[index].mean())})"


def _lines(name: str, values: pd.Series) -> Iterator[_Line]:
    labels = pd.Series(labels_of(values), values.index)
    counts = labels[labels != ""].value_counts()
    if len(counts) <= MOST_LEVELS or values.dtype.kind != "f":
        common = list(counts[counts >= SMALLEST_GROUP].index[:MOST_LEVELS])
        common.sort(key=float if values.dtype.kind == "f" else str)
        if counts[common].sum() < counts.sum() / 2:  # Dates, identifiers or free text.
            return
        yield from ((f"{name}: {level}", _share(labels == level)) for level in common)
        if len(common) < len(counts):
            yield f"{name}: rarer values", _share(~labels.isin([*common, ""]))
    else:
        yield f"{name}, median (quartiles)", lambda index: _quartiles(values[index].dropna())
    if values.isna().any():
        yield f"{name}: missing", _share(values.isna())


def _quartiles(values: pd.Series) -> str:
    if len(values) < FEWEST_FOR_QUARTILES:
        return MISSING
    figures = (float(f"{each:.3g}") for each in values.quantile([0.5, 0.25, 0.75]))
    return "{:,g} ({:,g} to {:,g})".format(*figures)


def _follow_up(study: Study, people: pd.DataFrame) -> Iterator[_Line]:
    outcomes = {
        (str(each.time), str(each.event)): each for each in study.experiments if isinstance(each, Survival)
    }
    for experiment in outcomes.values():
        with suppress(Refusal):  # The evaluate stage reports an outcome that cannot be read.
            known = survival_outcome(people, time=experiment.time, event=experiment.event)
            yield from _survival_lines(
                experiment.name if len(outcomes) > 1 else "survival", known.reindex(people.index)
            )


def _survival_lines(name: str, outcome: pd.DataFrame) -> Iterator[_Line]:
    def follow_up(index: pd.Index) -> str:
        own = outcome.loc[index].dropna()
        days = median_follow_up(own["time"], own["event"]) if len(own) >= FEWEST_FOR_QUARTILES else None
        return MISSING if days is None else f"{float(f'{days:.2g}'):,g}"

    yield f"{name}: events", _share(outcome["event"].eq(True))
    yield f"{name}: median follow-up, days", follow_up
    if outcome["time"].isna().any():
        yield f"{name}: no usable outcome", _share(outcome["time"].isna())


def median_follow_up(time: pd.Series, event: pd.Series) -> float | None:
    """Return the median of the reverse Kaplan-Meier curve; None if the curve does not fall to a half."""
    steps = (~event.astype(bool)).groupby(time).agg(["sum", "size"])
    at_risk = steps["size"][::-1].cumsum()[::-1]
    reached = steps.index[np.cumprod(1 - steps["sum"] / at_risk) <= 0.5]
    return float(reached[0]) if len(reached) else None
