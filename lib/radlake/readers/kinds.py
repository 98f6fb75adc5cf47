"""Decides whether a column holds numbers, dates or categories, and rewrites its cells in one notation.

A declared column is numeric if at least half of its values are numbers, holds dates if at least half are
dates, and is otherwise categorical. Codes are categorical too: site codes (`02`, `12`, `CS`), stages (`3`,
`4a`, `X`), and a batch variable with any text in it. `type` under `variables` overrides all this; use it for
categories that are written as plain numbers, such as a histology of 1, 2 or 3.

- **Missing.** Blanks, dashes, spreadsheet errors and the usual words (`NA`, `NaN`, `null`, `unknown`, `Not
  Available`, `Not Applicable`, `no data`) are missing. `none` is a category, and `999` is a number unless it
  is listed under `missing`.
- **Unreadable.** Other text among numbers or dates, such as `<5` or `inf`, is refused by row and column. That
  value is missing and the rest of the row is imported. In a manifest's column it is missing too, and
  `deliveries` says so.
- **Numbers.** Either decimal mark, thousands marks and exponents are read. Whether `1,234` or `1.234` is near
  one or near a thousand is settled by `decimal`, then by the column's other numbers, then by the table's. In
  a comma-separated file the mark is a point unless the column shows otherwise. With no evidence, `1,234`
  between semicolons and `1.234` between tabs or in a workbook are near one; the other cases are unreadable
  until `decimal` is set.
- **Dates.** `2024-01-31`, `31/01/2024`, `1/31/24`, `31.01.2024`, `31 Jan 2024` and a workbook's own dates are
  read. So are serial numbers and `20240131` in a column that is declared `type: date` or named as an
  outcome's `start` or `end`. The order of day and month comes from `date_order`, the column's other dates or
  the sheet's; if none shows it, the sheet is refused, naming the column. In a manifest the order comes from
  the column's dates at the same centre; if they do not show it, those in doubt are missing, and `deliveries`
  lists them. A two-digit year is the latest such year that is not in the future.
- **Categories.** Spellings that differ only in case become the one that sorts first, and `deliveries` lists
  the merge. After `radlake freeze`, the spelling that the harmonization was fitted with wins.
"""

import re
from collections.abc import Collection
from typing import Literal

import numpy as np
import pandas as pd

from radlake.readers.dates import is_date, read_dates
from radlake.readers.table_options import DateOrder, Kind
from radlake.readers.values import Notation, are_numbers, category, number_text, read_numbers

Hint = Kind | Literal["labels"]
"""A column's type. `labels` name groups, such as batches: they are numeric only if all are plain numbers."""

MOST_CODES = 20
"""With more different numbers than this, cells of one width, such as 045, are taken for amounts."""

_ZERO_PADDED = re.compile(r"0[0-9]+")
_CODE = re.compile(r"[0-9A-Za-z]+")
_GRADE = re.compile(r"[0-9]|10")
_SUBGRADE = re.compile(r"[a-z]{0,3}[0-9] ?(?:[a-z]{1,2}[0-9]?|\+[0-9]?)?|x|is|(?:i{1,3}|iv)[abc]?", re.I)


def infer_kind(present: pd.Series, hint: Hint | None = None) -> Kind:
    """Call a column numeric, or dates, when at least half of its values are, unless they are codes.

    Args:
        present: The cells that are not missing.
        hint: What the study file says or implies.
    """
    if hint and hint != "labels":
        return hint
    counts = present.value_counts(sort=False)
    numeric = are_numbers(counts.index)
    if 2 * counts[numeric].sum() >= len(present):
        coded = _are_codes(counts.index[numeric], counts.index[~numeric], labels=hint == "labels")
        return "categorical" if coded else "numeric"
    dates = counts[np.array([is_date(text) for text in counts.index], bool)].sum()
    return "date" if 2 * dates >= len(present) else "categorical"


def _are_codes(numbers: Collection[str], others: Collection[str], *, labels: bool) -> bool:
    """Tell site codes (02, 12, CS) and stages (3, 4a) from amounts with a faulty cell (3, <5)."""
    if labels and len(others):
        return True
    if not all(text.removesuffix(".0").isdigit() for text in numbers):
        return False
    words = [text for text in others if _CODE.fullmatch(text)]
    few = len(numbers) <= MOST_CODES
    if any(map(_ZERO_PADDED.fullmatch, numbers)) and (labels or words or few):
        return True
    if all(_GRADE.fullmatch(category(text)) for text in numbers) and any(map(_SUBGRADE.fullmatch, others)):
        return True
    return few and len(words) > 1 and len({len(text) for text in (*numbers, *others)}) == 1


def read_column(cells: pd.Series, kind: Kind, notation: Notation, *, order: DateOrder | None) -> pd.Series:
    """Rewrite cells in one notation (1234.5, 2024-01-31), with None for those that are unreadable."""
    if kind == "numeric":
        places, numbers = pd.factorize(read_numbers(cells, notation)[0])
        texts: list[str | None] = [*map(number_text, numbers), None]
    elif kind == "date":
        places, spellings = pd.factorize(cells)
        dates = read_dates(spellings, name=str(cells.name), order=order)
        texts = [dates[text].isoformat() if text in dates else None for text in spellings]
    else:
        places, spellings = pd.factorize(cells)
        texts = list(map(category, spellings))
    return pd.Series(np.array(texts, object)[places], cells.index, object)
