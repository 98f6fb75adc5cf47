"""Reads cells as numbers and categories, however their locale writes them."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from radlake.readers.source_options import matches

Meaning = TypeVar("Meaning")

MISSING_WORDS = frozenset(
    {"", "-", "--", "–", "—", ".", "?", "na", "n/a", "n.a.", "n.a", "nan", "nat", "<na>", "null", "missing"}
    | {"unknown", "unk", "no data", "not available", "not applicable", "not known", "not reported"}
    | {"not recorded", "[not available]", "[not applicable]", "[unknown]", "'--"}
    | {"[not evaluated]", "[discrepancy]", "[pending]"}
    | {"#n/a", "#name?", "#value!", "#div/0!", "#ref!", "#num!", "#null!", "#spill!", "#calc!"}
)
SAMPLE_ROWS = 200
"""A table's decimal mark is looked for in this many rows."""

_PLAIN = r"^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?$"
_EITHER_WAY = r"^[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}$"
_WRITTEN_WITH = {
    mark: re.compile(
        rf"[+-]?(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{group} '’][0-9]{{3}})+)(?:[{mark}][0-9]*)?|[{mark}][0-9]+)"
        r"(?:[eE][+-]?[0-9]+)?"
    )
    for mark, group in (".,", ",.")
}
_PADDED = re.compile(r"(-?[0-9]+)[.,]00?|(-?[0-9]{1,3}\.[0-9]{3})0")


@dataclass(frozen=True)
class Notation:
    """What settles whether 1,234 and 1.234 are near one or near a thousand.

    In order: the declared mark, the column's other numbers, the table's, then the separator.

    Attributes:
        separator: None for text that radlake wrote, in which a point is always the decimal mark.
        table: All the cells, for the evidence in other columns.
    """

    declared: str | None = None
    separator: str | None = None
    table: pd.DataFrame | None = None

    def mark(self, column: Iterable[str], doubtful: str) -> str | None:
        """Return the decimal mark of a column that holds a `doubtful` number; None if nothing settles it."""
        if self.separator is None and "." in doubtful:
            return "."
        if self.declared:
            return self.declared
        shown = set(_marks_shown(column)) or ({"."} if self.separator == "," else self._marks_of_table)
        usual = "," if self.separator == ";" else "."
        if not shown and usual in doubtful:
            return usual
        return next(iter(shown)) if len(shown) == 1 else None

    @cached_property
    def _marks_of_table(self) -> set[str]:
        """The marks in use, passing over a rare one such as the point of a version number."""
        shown = _marks_shown([] if self.table is None else self.table.head(SAMPLE_ROWS).to_numpy().ravel())
        return {mark for mark in ".," if 5 * shown.count(mark) > len(shown)}


def is_missing(text: str, codes: Collection[str] = ()) -> bool:
    """Tell a blank, a spreadsheet error, a usual word for no value, or one of the declared codes."""
    word = category(text).casefold()
    return word in MISSING_WORDS or any(word == category(code).casefold() for code in codes)


def without_missing(cells: pd.Series, codes: Collection[str] = ()) -> pd.Series:
    """Drop the cells that mean no value."""
    texts = cells.unique()
    suspects = texts if codes else texts[~_are_plain(texts)]
    return cells[~cells.isin([text for text in suspects if is_missing(text, codes)])]


def category(text: str) -> str:
    """Give one spelling to text that looks the same: composed accents, single spaces, 1 for 1.0."""
    tidy = " ".join(unicodedata.normalize("NFC", text).split())
    return number[1] or number[2] if (number := _PADDED.fullmatch(tidy)) else tidy


def number_text(number: float) -> str:
    """Write a number so that it reads back exactly, whole numbers without a point."""
    return repr(float(number) + 0.0).removesuffix(".0")


def as_text(column: pd.Series) -> pd.Series:
    """Return the values of a column of any type as text, without its nulls."""
    present = column.dropna()
    if pd.api.types.infer_dtype(present) == "string":
        return present.astype(object)
    places, values = pd.factorize(present)
    texts = [number_text(value) if isinstance(value, float) else str(value) for value in values]
    return pd.Series(np.array(texts, object)[places], present.index, object, column.name)


def fits(text: str, patterns: Iterable[str]) -> bool:
    """Tell whether a cell in `category`'s spelling fits any of the study file's patterns."""
    return matches(text, tuple(map(category, patterns)))


def mapped(text: str, patterns: Mapping[str, Meaning], default: Meaning) -> Meaning:
    """Return the meaning of the first pattern that fits; `*` is tried last wherever it stands."""
    ordered = sorted(patterns, key=lambda pattern: pattern == "*")
    return next((patterns[each] for each in ordered if fits(text, [each])), default)


def are_numbers(texts: Collection[str]) -> NDArray[np.bool_]:
    """Tell which texts are numbers under either decimal mark."""
    numbers = _are_plain(texts)
    numbers[~numbers] = [bool(_readings(text)) for text in np.asarray(texts, object)[~numbers]]
    return numbers


def read_numbers(cells: pd.Series, notation: Notation) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """Read a column of text.

    Returns:
        The numbers, NaN where missing or unreadable, and which cells are unreadable.
    """
    text = pa.array(cells, pa.large_string())
    numbers = _plain_numbers(pc.replace_substring(text, ",", ".") if notation.separator == ";" else text)
    doubtful = ~np.isfinite(numbers)
    if notation.separator and (notation.declared or notation.separator != ","):
        short = np.flatnonzero(np.asarray(pc.binary_length(text)) <= len("-123,456"))
        doubtful[short] |= np.asarray(pc.match_substring_regex(text.take(short), _EITHER_WAY))
    unreadable = np.zeros(len(numbers), bool)
    if doubtful.any():
        places, spellings = pd.factorize(np.asarray(text.filter(doubtful)))
        numbers[doubtful] = np.array(_settled(spellings, cells, notation))[places]
        unreadable[doubtful] = ~np.array([is_missing(spelling) for spelling in spellings])[places]
    return numbers, unreadable & np.isnan(numbers)


def why_not_a_number(text: str) -> str:
    """Give the cause and the remedy for an unreadable cell."""
    if len(set(_readings(text).values())) > 1:
        return "may hold a decimal or a thousands mark; set `decimal` to point or comma"
    return "is not a number, so it is missing for now; correct it, or list it under `missing`"


def _are_plain(texts: Collection[str]) -> NDArray[np.bool_]:
    return np.array(pc.match_substring_regex(pa.array(np.asarray(texts, object), pa.string()), _PLAIN), bool)


def _plain_numbers(text: pa.Array) -> NDArray[np.float64]:
    try:
        numbers = pc.cast(text, pa.float64())
    except pa.ArrowInvalid:
        numbers = pc.cast(pc.if_else(pc.match_substring_regex(text, _PLAIN), text, None), pa.float64())
    return np.array(numbers, np.float64)


def _settled(spellings: Iterable[str], column: pd.Series, notation: Notation) -> list[float]:
    marks: dict[bool, str | None] = {}
    numbers = []
    for spelling in spellings:
        readings = _readings(spelling)
        if len(set(readings.values())) > 1:
            if (comma := "," in spelling) not in marks:
                marks[comma] = notation.mark(column.head(10 * SAMPLE_ROWS), spelling)
            readings = {mark: number for mark, number in readings.items() if mark == marks[comma]}
        numbers.append(next(iter(readings.values()), np.nan))
    return numbers


def _readings(text: str) -> dict[str, float]:
    """Return the finite number that the text spells under each decimal mark that fits it."""
    plain = "" if re.search("[²³¹]", text) else unicodedata.normalize("NFKC", text).replace("−", "-")
    readings = {
        mark: float(re.sub(rf"[^0-9eE+\-{mark}]", "", plain).replace(mark, "."))
        for mark, pattern in _WRITTEN_WITH.items()
        if pattern.fullmatch(plain)
    }
    return {mark: number for mark, number in readings.items() if abs(number) < float("inf")}


def _marks_shown(cells: Iterable[str]) -> list[str]:
    """Return the decimal mark of each of the first cells that can be read only one way."""
    shown: list[str] = []
    for text in cells:
        if ("," in text or "." in text) and len(readings := _readings(text)) == 1:
            shown += readings
            if len(shown) == SAMPLE_ROWS:
                break
    return shown
