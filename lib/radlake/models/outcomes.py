"""Turns columns of the cohort into the outcomes that models predict."""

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
_UNDECIDED = -1


def survival_outcome(table: pd.DataFrame, *, time: Duration | str, event: EventColumn | str) -> pd.DataFrame:
    """Return `time` (days, above zero) and `event` (bool) for the rows in which both are known.

    The other rows are left out, never censored: those with no status or no time, and those that
    `duration_problems` lists.

    Raises:
        Refusal: A column is not there, or a status has no meaning yet.
    """
    time = Duration.model_validate({"columns": time}) if isinstance(time, str) else time
    event = EventColumn.model_validate({"column": event}) if isinstance(event, str) else event
    days = _days(table, time)
    if time.zero == "half-day":
        days = days.mask(days == 0, HALF_DAY)
    outcome = pd.DataFrame({"time": days, "event": _status(table, event)})
    return outcome[(outcome["time"] > 0) & outcome["event"].notna()].astype({"event": bool})


def duration_problems(table: pd.DataFrame, *, time: Duration) -> pd.Series:
    """Return the cause and the remedy for each row whose duration is refused."""
    days = _days(table, time)
    negative = "its follow-up is negative; correct the duration or the dates"
    zero = "its follow-up is zero; correct it, or set time.zero to exclude or half-day"
    refused = days[(days < 0) | ((days == 0) & (time.zero == "refuse"))]
    return pd.Series(np.where(refused < 0, negative, zero), refused.index, object)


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


def _days(table: pd.DataFrame, time: Duration) -> pd.Series:
    read = _day_numbers if time.start else _durations
    columns = [read(as_text(_column(table, name))).reindex(table.index) for name in time.names()]
    start = columns.pop(0) if time.start else 0.0
    return pd.concat(columns, axis="columns").bfill(axis="columns").iloc[:, 0] - start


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
