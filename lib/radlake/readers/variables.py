"""Gives a column of text its type, and derives a study's `variables` from other columns.

For each centre, the item `variable NAME` in `deliveries` shows what each spelling became, with counts.

Where several columns share a name, a scan takes the first that has a value: its manifest or feature table, a
sheet's row for its visit, a sheet's row for the subject, then its image headers.
"""

import re

import numpy as np
import pandas as pd

from radlake.readers.dates import needs_order, orders_shown
from radlake.readers.kinds import Hint, infer_kind, read_column
from radlake.readers.table_options import IDENTITY, Variable
from radlake.readers.values import Notation, as_text, mapped, read_numbers, without_missing

_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")


def derive(variable: Variable, source: pd.Series) -> pd.Series:
    """Apply a variable's map, groups or type to the column that it comes from."""
    text = without_missing(as_text(source))
    if variable.groups:
        numbers = read_numbers(text, Notation())[0]
        groups = pd.Series(np.nan, text.index, object)
        for name, (low, high) in variable.ranges().items():
            groups[(numbers >= low) & (numbers < high)] = name
        return groups.reindex(source.index)
    if variable.map:
        text = text.map({value: mapped(value, variable.map, value) for value in text.unique()}).dropna()
    return typed(text, variable.type or ("categorical" if variable.map else None)).reindex(source.index)


def typed(text: pd.Series, hint: Hint | None) -> pd.Series:
    """Return floats, or text in one spelling, without the values that do not fit the column's type."""
    if hint == "date":
        return _dates(text)
    if infer_kind(text, hint) == "numeric":
        return pd.Series(read_numbers(text, Notation())[0] + 0.0, text.index).dropna()
    return read_column(text, "categorical", Notation(), order=None)


def with_datetimes(cohort: pd.DataFrame) -> pd.DataFrame:
    """Turn the cohort's columns of dates, which are text such as 2024-01-31, into datetimes."""
    dates = {}
    for name, column in cohort.select_dtypes(object).drop(columns=list(IDENTITY), errors="ignore").items():
        texts = column.dropna().unique()
        if len(texts) and all(map(_ISO_DATE.fullmatch, texts)):
            dates[str(name)] = pd.to_datetime(column, format="%Y-%m-%d", errors="coerce")
    return cohort.assign(**dates)


def _dates(text: pd.Series) -> pd.Series:
    """Read a manifest's dates in the order that they show. If they show none, those in doubt are missing."""
    orders = orders_shown(text.unique())
    order = orders.pop() if len(orders) == 1 else None
    clear = text if order else text[~text.isin([each for each in text.unique() if needs_order(each)])]
    return read_column(clear, "date", Notation(), order=order).dropna()
