"""Turns columns of the cohort into the outcomes that models predict.

A subject without a status or a duration is left out of the experiment, never censored. A negative duration is
refused for that subject in `deliveries`. So is a status that contradicts the column that gave the time: alive
with a `days_to_death`, or dead with only a `days_to_last_contact`. The columns' names show what they are for,
or else the statuses of 80% of their rows do. Where such rows are right, as for deaths from other causes,
write `time: {columns: [...], contradiction: keep}`.

A status with no meaning, such as the 2 of a 1/2 coding or "lost to follow-up", refuses the experiment until
`map` gives it one.
"""

import re

import numpy as np
import pandas as pd

from radlake.errors import Refusal, suggestion
from radlake.models.outcome_options import Duration, EventColumn
from radlake.readers.dates import read_dates
from radlake.readers.values import Notation, as_text, mapped, read_numbers

STATUS_WORDS = {
    **dict.fromkeys(["1", "true", "yes", "y", "event", "dead", "deceased", "died", "death", "1:deceased"], 1),
    **dict.fromkeys(["0", "false", "no", "n", "no event", "censored", "alive", "living", "0:living"], 0),
}
HALF_DAY = 0.5
MAX_CLASSES = 50
NEARLY_ALL = 0.8
"""Two time columns that give this share of events, and of censored rows, are taken to be made for them."""

_UNDECIDED = -1
_EVENT_HEADER = re.compile(r"death|died|dead|deceased|\bdod\b|event|progress|recur|relapse", re.IGNORECASE)
_CENSORING_HEADER = re.compile(r"follow|contact|censor|alive|seen|last|\bl?fup?\b", re.IGNORECASE)


def survival_outcome(table: pd.DataFrame, *, time: Duration | str, event: EventColumn | str) -> pd.DataFrame:
    """Return `time` (days, above zero) and `event` (bool) for the rows in which both are known.

    The other rows are left out, never censored: those with no status or no time, and those that
    `outcome_problems` lists.

    Raises:
        Refusal: A column is not there, or a status has no meaning yet.
    """
    time = Duration.model_validate({"columns": time}) if isinstance(time, str) else time
    event = EventColumn.model_validate({"column": event}) if isinstance(event, str) else event
    outcome = _outcome(table, time, event)
    usable = (outcome["time"] > 0) & outcome["event"].notna() & outcome["problem"].isna()
    return outcome.loc[usable, ["time", "event"]].astype({"event": bool})


def outcome_problems(table: pd.DataFrame, *, time: Duration, event: EventColumn) -> pd.Series:
    """Return the cause and the remedy for each row whose outcome is refused."""
    return _outcome(table, time, event)["problem"].dropna()


def class_outcome(table: pd.DataFrame, *, target: str) -> pd.Series:
    """Return the class, as text, of the rows that have one.

    Raises:
        Refusal: The column is not there, or it holds measurements or free text.
    """
    column = _column(table, target)
    fractional = pd.api.types.is_float_dtype(column) and bool((column.dropna() % 1).any())
    if fractional or column.nunique() > MAX_CLASSES:
        raise Refusal(
            f"'{target}' has {column.nunique()} different values that do not look like classes; "
            "derive classes from it under `variables`, with groups or a map"
        )
    return as_text(column)


def _column(table: pd.DataFrame, name: str) -> pd.Series:
    if name not in table.columns:
        raise Refusal(
            f"the outcome column '{name}' is not in the cohort; list it under a sheet's `columns`, "
            f"or {suggestion(name, table.columns)}"
        )
    return table[name]


def _outcome(table: pd.DataFrame, time: Duration, event: EventColumn) -> pd.DataFrame:
    """Return each row's `time`, its `event` as 1 or 0, and the `problem` for which it is refused."""
    read = _day_numbers if time.start else _durations
    columns = {name: read(as_text(_column(table, name))).reindex(table.index) for name in time.names()}
    ends = pd.DataFrame({name: columns[name] for name in time.end or time.columns})
    days = ends.bfill(axis="columns").iloc[:, 0] - (columns[time.start] if time.start else 0.0)
    status, problem = _status(table, event), pd.Series(None, table.index, object)
    if time.contradiction == "refuse" and ends.shape[1] > 1:
        source = ends.notna().idxmax(axis="columns").where(days.notna() & status.notna())
        for name, meant in _meant_status(status.groupby(source).mean(), list(ends)).items():
            said = "no event" if meant else "an event"
            problem[(source == name) & (status != meant)] = (
                f"'{event.column}' shows {said}, which contradicts a time from '{name}'; correct either, "
                "or set time.contradiction to keep"
            )
    problem[days < 0] = "its follow-up is negative; correct the duration or the dates"
    if time.zero == "refuse":
        problem[days == 0] = "its follow-up is zero; correct it, or set time.zero to exclude or half-day"
    days = days.mask((days == 0) & (time.zero == "half-day"), HALF_DAY)
    return pd.DataFrame({"time": days, "event": status, "problem": problem})


def _meant_status(shares: pd.Series, names: list[str]) -> dict[str, int]:
    """Find the time columns that are only for events (1) or only for censored rows (0).

    Names show it, as in days_to_death and days_to_last_follow_up. Where they do not, `shares` may: the
    share of events among the rows that take their time from each column. Columns that are mere
    alternatives, such as one per centre, show neither.
    """
    words = {name: name.replace("_", " ") for name in names}
    events = [name for name in names if _EVENT_HEADER.search(words[name])]
    censored = [name for name in names if _CENSORING_HEADER.search(words[name])]
    events, censored = (
        [it for it in events if it not in censored],
        [it for it in censored if it not in events],
    )
    if not (events and censored):
        events = events or [name for name in names if shares.get(name, np.nan) >= NEARLY_ALL]
        censored = censored or [name for name in names if 1 - shares.get(name, np.nan) >= NEARLY_ALL]
    censored = [name for name in censored if name not in events[:1]]
    # A later kind of event may censor the first, as death does a progression.
    return {events[0]: 1, **dict.fromkeys(censored, 0)} if events and censored else {}


def _durations(text: pd.Series) -> pd.Series:
    numbers, unreadable = read_numbers(text, Notation())
    if unreadable.any():
        raise Refusal(
            f"'{text.name}' does not hold durations; for dates, write time: {{start: ..., end: ...}}"
        )
    return pd.Series(numbers, text.index)


def _day_numbers(text: pd.Series) -> pd.Series:
    dates = read_dates(text, name=str(text.name), order=None)
    if len(dates) < text.nunique():
        raise Refusal(f"'{text.name}' does not hold dates; write them as 2024-01-31")
    return pd.Series([dates[each].toordinal() for each in text], text.index, float)


def _status(table: pd.DataFrame, event: EventColumn) -> pd.Series:
    text = as_text(_column(table, event.column))
    meanings = {
        value: mapped(value, event.map, STATUS_WORDS.get(value.casefold(), _UNDECIDED))
        for value in text.unique()
    }
    if undecided := sorted(value for value, meaning in meanings.items() if meaning == _UNDECIDED):
        raise Refusal(
            f"the status in '{event.column}' takes values that could mean an event or not "
            f"({', '.join(map(repr, undecided[:5]))}); give each a meaning, 1 for an event, 0 for censored "
            f"or null for unknown: event: {{column: {event.column}, map: {{...}}}}"
        )
    if meanings.get("2") == meanings.get("1") == 1 and mapped("1", event.map, _UNDECIDED) == _UNDECIDED:
        raise Refusal(f"the map of '{event.column}' makes 2 an event; say what 1 means too")
    return text.map(meanings).astype(float).reindex(table.index)
