"""Reads what clinical sheets and feature tables share: whom a row is about, and the declared columns."""

import re
import unicodedata
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import pandas as pd

from radlake.errors import Refusal
from radlake.keys import NONE, person_id
from radlake.readers.dates import orders_shown
from radlake.readers.kinds import infer_kind, read_column
from radlake.readers.table_options import EVERY_COLUMN, FromColumn, Kind, Label, SubjectTable
from radlake.readers.tables import SUBJECT_HEADERS, parse_table, require_columns, subject_position
from radlake.readers.values import (
    Notation,
    why_not_a_number,
    without_missing,
)

QUOTED_CHARACTERS = 40

_MARKS = {None: None, "point": ".", "comma": ","}


@dataclass(frozen=True)
class Problem:
    """Something refused in one row. Only a problem with a `person_id` may quote a cell."""

    row: int
    reason: str
    centre: str | None = None
    person_id: str | None = None


@dataclass(frozen=True)
class SubjectRows:
    """The rows of a table that name a subject, indexed by row number.

    Attributes:
        cells: Every column, as text.
        labels: person_id, subject and the labels asked for.
        values: The declared columns under their names in the study, as text in one notation; None if missing.
        kinds: The type of each of `values`.
        used: The headers that `labels` and `values` came from.
    """

    cells: pd.DataFrame
    notation: Notation
    labels: pd.DataFrame
    values: pd.DataFrame
    kinds: dict[str, Kind]
    used: frozenset[str]
    problems: list[Problem]
    repairs: tuple[str, ...]


def read_subjects(
    data: bytes,
    declared: SubjectTable,
    *,
    labels: Mapping[str, Label],
    defaults: Mapping[str, str],
    kinds: Mapping[str, Kind],
    forgotten: Collection[str],
) -> SubjectRows:
    """Read a table about subjects.

    Args:
        data: The file.
        declared: Its entry in the study file.
        labels: Where centre, visit and so on come from; None stands for a column of that name.
        defaults: The label to use when there is no such column.
        kinds: The declared types of columns; the others are inferred.
        forgotten: People whose rows are dropped before anything in them is read.

    Raises:
        Refusal: The table as a whole cannot be used.
    """
    stated = [label.column for label in labels.values() if isinstance(label, FromColumn)]
    optional = [name for name, label in labels.items() if label is None]
    subjects = [declared.subject] if isinstance(declared.subject, str) else []
    required = [*subjects, *stated, *declared.columns.values()]
    expect = [*required, *optional, *(SUBJECT_HEADERS if declared.subject is None else ())]
    table = parse_table(
        data, expect=expect, subject=declared.subject, sheet=declared.worksheet, encoding=declared.encoding
    )
    require_columns(table.cells, required)
    position = _subject_position(table.cells, declared.subject)
    found = {name: FromColumn(column=name) for name in optional if name in table.cells}
    sources = {name: label or found.get(name) or defaults.get(name) for name, label in labels.items()}
    named, problems = _labels(table.cells, position, sources, declared.subject_pattern, forgotten)
    cells = table.cells if len(named) == len(table.cells) else table.cells.loc[named.index]
    notation = Notation(_MARKS[declared.decimal], table.separator, cells)
    values, types, unreadable = _values(cells, declared, notation, kinds)
    problems += [Problem(row, why, named.centre[row], named.person_id[row]) for row, why in unreadable]
    used = frozenset({*required, *found, table.cells.columns[position]})
    return SubjectRows(cells, notation, named, values, types, used, problems, table.repairs)


def quoted(text: str) -> str:
    """Quote the start of a cell for a message."""
    return repr(text if len(text) <= QUOTED_CHARACTERS else text[:QUOTED_CHARACTERS] + "…")


def _subject_position(cells: pd.DataFrame, subject: int | str | None) -> int:
    headers = list(cells.columns)
    if (position := subject_position(headers, subject)) is not None:
        return position
    if isinstance(subject, int):
        raise Refusal(f"`subject` is column {subject}, but it has {len(headers)} columns, counted from 0")
    raise Refusal("no column is called subject, SubjectID, PatientID or ID; name the right one in `subject`")


def _labels(
    cells: pd.DataFrame,
    position: int,
    sources: Mapping[str, Label],
    pattern: str | None,
    forgotten: Collection[str],
) -> tuple[pd.DataFrame, list[Problem]]:
    if cells.empty:
        raise Refusal("it has a header but no rows; export it again")
    if sources["centre"] is None:
        raise Refusal(
            "the study has no single centre that it could belong to; set `centre`, or add that column"
        )
    stated = {"subject": cells.iloc[:, position]} | {
        name: cells[source.column] if isinstance(source, FromColumn) else source
        for name, source in sources.items()
    }
    rows, problems = {}, []
    for number, texts in zip(cells.index, pd.DataFrame(stated).to_numpy().tolist(), strict=True):
        row = {name: unicodedata.normalize("NFC", text) for name, text in zip(stated, texts, strict=True)}
        if blank := [name for name in ("subject", "centre") if not row[name]]:
            problems.append(Problem(number, f"it has no {blank[0]}; fill it in, or delete the row"))
        elif (parts := _parts(row["subject"], pattern)) is None:
            problems.append(Problem(number, "its subject does not match subject_pattern; correct either"))
        elif (person := person_id(row["centre"], parts["subject"])) not in forgotten:
            rows[number] = {**row, **parts, "person_id": person}
    if len(problems) == len(cells):
        raise Refusal(f"no row can be used. In row {problems[0].row}, {problems[0].reason}")
    frame = pd.DataFrame(list(rows.values()), list(rows), [*stated, "person_id"], dtype=object)
    return frame.mask(frame == "", NONE), problems


def _parts(identifier: str, pattern: str | None) -> dict[str, str] | None:
    if pattern is None:
        return {"subject": identifier}
    match = re.search(pattern, identifier)
    found = (match.groupdict() or {"subject": match[1]}) if match else {}
    return {name: text for name, text in found.items() if text} if found.get("subject") else None


def _values(
    cells: pd.DataFrame, declared: SubjectTable, notation: Notation, kinds: Mapping[str, Kind]
) -> tuple[pd.DataFrame, dict[str, Kind], list[tuple[int, str]]]:
    present = {}
    for name, header in declared.columns.items():
        codes = declared.missing.get(EVERY_COLUMN, ()) + declared.missing.get(name, ())
        present[name] = without_missing(cells[header], codes)
    types = {name: kinds.get(name) or infer_kind(column) for name, column in present.items()}
    shown = {name: orders_shown(present[name].unique()) for name, kind in types.items() if kind == "date"}
    values, unreadable = pd.DataFrame(index=cells.index), []
    for name, column in present.items():
        orders = shown.get(name) or set().union(*shown.values())
        order = declared.date_order or (next(iter(orders)) if len(orders) == 1 else None)
        read = read_column(column, types[name], notation, order=order)
        for row, text in column[read.isna()].items():
            why = (
                why_not_a_number(text)
                if types[name] == "numeric"
                else "is not a date; write it as 2024-01-31"
            )
            unreadable.append((row, f"{quoted(text)} in column '{declared.columns[name]}' {why}"))
        values[name] = read
    return values.astype(object).where(values.notna(), None), types, unreadable
