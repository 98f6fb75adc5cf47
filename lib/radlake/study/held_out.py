"""Finds the scans of a declared test set, from which nothing may be learned or chosen.

An experiment's `test` maps columns to conditions, and a scan is in the test set when it meets them all:

| Condition | A scan meets it when |
|---|---|
| `split: test` or `centre: [lyon, "nice*"]` | its value is one of these, whatever the case |
| `surgery: {from: 2021-01-01}` | its date is that day or later, and earlier than any `before` |

A scan with a blank value is on neither side, and is left out. The exception is a column that marks the test
set and nothing else: there a blank means training.

A person who is in any experiment's test set, or on neither side, also leaves the study's reference set. They
then have no part in landmarks, templates, the lake's harmonization, or the centre signal and robustness that
rank methods.
"""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from radlake.errors import StudyError, listing, suggestion
from radlake.models.cells import STATUS
from radlake.models.options import BaseExperiment, Period
from radlake.readers.values import as_text, fits
from radlake.study.cohort import column_of
from radlake.study.study import Study

_DISPUTE = re.compile("but differ in|disagree about")


def in_test_set(experiment: BaseExperiment, scans: pd.DataFrame) -> pd.Series:
    """Mark the scans that meet an experiment's `test`; null where only a missing value could tell."""
    conditions = experiment.test_set()
    marks = pd.Series(bool(conditions), scans.index, "boolean")
    for name, wanted in conditions.items():
        key = f"experiment '{experiment.name}': test"
        text = as_text(column_of(scans, name, key))
        if isinstance(wanted, Period):
            marks &= _within(wanted, text, key).astype("boolean").reindex(scans.index)
        else:
            fitting = [value for value in text.unique() if fits(value, wanted)]
            own = text.isin(fitting).astype("boolean")
            marks &= own.reindex(scans.index, fill_value=False if own.all() else pd.NA)
    return marks


def held_out_people(experiments: Iterable[BaseExperiment], scans: pd.DataFrame) -> set[str]:
    """Return the `person_id` of everyone who is in any experiment's test set, or may yet turn out to be."""
    marks = (in_test_set(each, scans) for each in experiments if each.test_set())
    people = (own.groupby(scans["person_id"]).max().fillna(True).astype(bool) for own in marks)
    return {person for own in people for person in own.index[own]}


def require_one_side(
    study: Study, experiment: BaseExperiment, deliveries: Iterable[Mapping[str, Any]]
) -> None:
    """Stop at a person whom the sheets list twice, with different values in a column of `test`."""
    names = list(experiment.test_set())
    headers = {
        *names,
        *(each.columns[name] for each in study.clinical for name in names if name in each.columns),
    }
    for row in deliveries:
        disputed = row["status"] == "refused" and _DISPUTE.search(row["reason"])
        if disputed and any(f"'{header}'" in row["reason"] for header in headers):
            raise StudyError(
                f"experiment '{experiment.name}': a person is listed on both sides of the test set. "
                f"{row['item']}: {row['reason']}"
            )


def require_test_set(experiment: BaseExperiment, cohort: pd.DataFrame, table: pd.DataFrame) -> None:
    """Stop at a test set that is empty, is everyone, shares a person with training, or cannot be scored.

    Args:
        cohort: Every scan.
        table: What `eligible` gives, with `test` null for a scan on neither side.
    """
    if not experiment.test_set():
        return
    cohort = cohort.loc[table.index]
    sides = table.assign(subject=cohort["subject"], image=cohort["image_digest"]).dropna(subset="test")
    test = sides[sides["test"].astype(bool)]
    problem: str | None
    if test.empty:
        problem = f"is empty: {_why_empty(experiment, cohort)}"
    elif len(test) == len(sides):
        problem = "holds every scan, which leaves none to train on; narrow it"
    else:
        problem = _on_both_sides(sides) or _unscorable(experiment, test["label"].dropna())
    if problem:
        raise StudyError(f"experiment '{experiment.name}': the test set {problem}")


def _within(period: Period, text: pd.Series, key: str) -> pd.Series:
    dates = pd.to_datetime(text, format="%Y-%m-%d", errors="coerce")
    if dates.isna().any():
        raise StudyError(f"{key}: '{text.name}' does not hold dates; list its values in place of `from`")
    early = dates < pd.Timestamp(period.before) if period.before else True
    return (dates >= pd.Timestamp(period.start or pd.Timestamp.min)) & early


def _why_empty(experiment: BaseExperiment, cohort: pd.DataFrame) -> str:
    for name, wanted in experiment.test_set().items():
        values = sorted(as_text(cohort[name]).unique())
        if not values:
            return f"no scan has a {name}; supply it"
        if isinstance(wanted, Period):
            return f"{name} runs from {values[0]} to {values[-1]}; choose a period within that"
        if not any(fits(value, wanted) for value in values):
            return f"no scan has {name} {', '.join(wanted)}; {suggestion(wanted[0], values)}"
    return "no scan meets all of its conditions; drop one"


def _on_both_sides(sides: pd.DataFrame) -> str | None:
    for same, problem in (
        ("person_id", "has scans on both sides; put all of a person's scans on one, or set a subgroup"),
        ("image", "are on different sides but have identical images; exclude the copy under `cohort`"),
    ):
        shared = sides[sides.groupby(same)["test"].transform("nunique") > 1]
        if len(shared):
            names = sorted(set(shared["centre"] + "/" + shared["subject"]))
            return f"overlaps training: {listing(names, most=4)} {problem}"
    return None


def _unscorable(experiment: BaseExperiment, labels: pd.Series) -> str | None:
    columns = " and ".join(experiment.outcome_columns())
    if experiment.TIMED and not labels.eq(STATUS[1]).any():
        return f"has no events, so it cannot be scored; check {columns}, or widen it"
    if not experiment.TIMED and labels.nunique() < 2:
        return f"has fewer than two classes, so it cannot be scored; check {columns}, or widen it"
    return None
