"""Reads dates as sheets write them, without guessing between day and month."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, timedelta

from radlake.errors import Refusal
from radlake.readers.table_options import DateOrder

_ORDERS: tuple[DateOrder, ...] = ("day-first", "month-first")
_SERIAL_ZERO = date(1899, 12, 30)
_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_TIME = r"(?:[T ]\d{1,2}:\d\d[\d:.]* ?(?:[AP]M|Z|[+-]\d\d:?\d\d)?)?"
_PART = r"(\d{1,4}|[a-z]{3,9})"
_THREE_PARTS = re.compile(rf"{_PART}[-/., ]{{1,2}}{_PART}[-/., ]{{1,2}}(\d{{1,4}}){_TIME}", re.I | re.A)
_RUN_TOGETHER = re.compile(r"((?:19|20)\d\d)(\d\d)(\d\d)|(\d\d)([a-z]{3})(\d{4})", re.I | re.A)
_SERIAL = re.compile(r"([1-7]\d{4})(?:[.,]\d+)?", re.A)


def is_date(text: str) -> bool:
    """Tell whether text is a date under either order of day and month."""
    return bool(_readings(text))


def needs_order(text: str) -> bool:
    """Tell whether text is another date when day and month change places."""
    return len(set(_readings(text).values())) > 1


def orders_shown(cells: Iterable[str]) -> set[DateOrder]:
    """Return the order of each date that can be read only one way, such as 31/01/2024."""
    return {order for text in cells if len(readings := _readings(text)) == 1 for order in readings}


def read_dates(cells: Iterable[str], *, name: str, order: DateOrder | None) -> dict[str, date]:
    """Return the date of each cell that holds one.

    Raises:
        Refusal: A date depends on the order of day and month, and `order` is None.
    """
    dates = {}
    for text in set(cells):
        readings = _readings(text)
        if order is None and needs_order(text):
            raise Refusal(
                f"the dates in column '{name}' do not show whether the day or the month comes first; "
                "set `date_order` to day-first or month-first"
            )
        if found := readings.get(order) if order else next(iter(readings.values()), None):
            dates[text] = found
    return dates


def _readings(text: str) -> dict[DateOrder, date]:
    if serial := _SERIAL.fullmatch(text):
        return dict.fromkeys(_ORDERS, _SERIAL_ZERO + timedelta(int(serial[1])))
    match = _THREE_PARTS.fullmatch(text) or _RUN_TOGETHER.fullmatch(text)
    if not match:
        return {}
    first, second, third = filter(None, match.groups())
    day_first, month_first = (third, second, first), (third, first, second)
    if first.isalpha():
        day_first = month_first
    elif len(first) == 4:
        day_first = month_first = (first, second, third)
    elif second.isalpha() or text[len(first)] == ".":  # No locale writes month.day.year.
        month_first = day_first
    readings: dict[DateOrder, date] = {}
    for order, (year, month, day) in zip(_ORDERS, (day_first, month_first), strict=True):
        with suppress(ValueError):
            readings[order] = date(_year(year), _month(month), int(day))
    return readings


def _year(text: str) -> int:
    """Two digits mean the latest such year that is not in the future."""
    if len(text) == 2:
        this_year = date.today().year
        return this_year - (this_year - int(text)) % 100
    return int(text) if len(text) == 4 else 0


def _month(text: str) -> int:
    if text.isdigit():
        return int(text)
    return next((number for number, name in enumerate(_MONTHS, 1) if name.startswith(text.lower())), 0)
