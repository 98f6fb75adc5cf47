"""Reads what clinical sheets and feature tables share: whom a row is about, and the declared columns."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import pandas as pd

from radlake.errors import Refusal
from radlake.keys import NONE
from radlake.readers.dates import orders_shown
from radlake.readers.endings import Ending, ending_of, require_whole
from radlake.readers.kinds import Hint, infer_kind, read_column
from radlake.readers.labels import People, Problem, read_labels
from radlake.readers.table_options import EVERY_COLUMN, FromColumn, Kind, Label, SubjectTable
from radlake.readers.tables import SUBJECT_HEADERS, parse_table, require_columns, subject_position
from radlake.readers.values import Notation, why_not_a_number, without_missing

QUOTED_CHARACTERS = 40

_MARKS = {None: None, "point": ".", "comma": ","}


@dataclass(frozen=True)
class Known:
    """What the study and its lake know before a table is read.

    Attributes:
        kinds: The types of columns, where the study file states or implies them.
        ending: The end of the table's last accepted version.
    """

    people: People = field(default_factory=People)
    kinds: Mapping[str, Hint] = field(default_factory=dict)
    ending: Ending | None = None


@dataclass(frozen=True)
class SubjectRows:
    """The rows of a table that name a subject, indexed by row number.

    Attributes:
        cells: Every column, as text.
        labels: subject, the labels asked for, and person_id.
        values: The imported columns under their names in the study, as text in one notation; None if missing.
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
    ending: Ending


def read_subjects(
    data: bytes,
    declared: SubjectTable,
    known: Known,
    *,
    labels: Mapping[str, Label],
    defaults: Mapping[str, str],
) -> SubjectRows:
    """Read a table about subjects. The rows of forgotten people are dropped before their values are read.

    Args:
        data: The file.
        declared: Its entry in the study file.
        labels: Where centre, visit and so on come from; None stands for a column of that name.
        defaults: The label to use when there is no such column.

    Raises:
        Refusal: The table as a whole cannot be used.
    """
    stated = [label.column for label in labels.values() if isinstance(label, FromColumn) and label.column]
    optional = [name for name, label in labels.items() if label is None]
    subjects = [declared.subject] if isinstance(declared.subject, str) else []
    required = [*subjects, *stated, *declared.columns.values()]
    expect = [*required, *optional, *(SUBJECT_HEADERS if declared.subject is None else ())]
    table = parse_table(
        data, expect=expect, subject=declared.subject, sheet=declared.worksheet, encoding=declared.encoding
    )
    require_columns(table.cells, required)
    identifiers = table.cells.iloc[:, _subject_position(table.cells, declared.subject)]
    if table.cells.empty:
        raise Refusal("it has a header but no rows; export it again")
    found = {name: FromColumn(column=name, pattern=None) for name in optional if name in table.cells}
    ending = ending_of(table.cells, identifiers, list(found), open_ended=table.open_ended)
    for name in known.ending.labels if known.ending else ():
        if name in optional and name not in found and defaults.get(name) == NONE:
            raise Refusal(
                f"it no longer has the column '{name}'; restore it, or state `{name}` in its source"
            )
    if known.ending:
        require_whole(ending, known.ending, identifiers, may_shrink=declared.may_shrink)
    sources = {name: label or found.get(name) or defaults.get(name) for name, label in labels.items()}
    named, problems, notes = read_labels(
        table.cells, identifiers, sources, declared.subject_pattern, known.people
    )
    cells = table.cells if len(named) == len(table.cells) else table.cells.loc[named.index]
    notation = Notation(_MARKS[declared.decimal], table.separator, cells)
    values, types, unreadable = _values(cells, declared, notation, known.kinds)
    problems += [Problem(row, why, named.centre[row], named.person_id[row]) for row, why in unreadable]
    used = frozenset({*required, *found, str(identifiers.name)})
    return SubjectRows(
        cells, notation, named, values, types, used, problems, (*table.repairs, *notes), ending
    )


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


def _values(
    cells: pd.DataFrame, declared: SubjectTable, notation: Notation, kinds: Mapping[str, Hint]
) -> tuple[pd.DataFrame, dict[str, Kind], list[tuple[int, str]]]:
    present = {}
    for name, header in declared.columns.items():
        codes = declared.missing.get(EVERY_COLUMN, ()) + declared.missing.get(name, ())
        present[name] = without_missing(cells[header], codes)
    types = {name: infer_kind(column, kinds.get(name)) for name, column in present.items()}
    shown = {name: orders_shown(present[name].unique()) for name, kind in types.items() if kind == "date"}
    values, unreadable = pd.DataFrame(index=cells.index), []
    for name, column in present.items():
        orders = shown.get(name) or set().union(*shown.values())
        order = declared.date_order or (next(iter(orders)) if len(orders) == 1 else None)
        read = read_column(column, types[name], notation, order=order)
        for row, text in column[read.isna()].items():
            why = _why_unreadable(text, types[name], inferred=name not in kinds)
            unreadable.append((row, f"{quoted(text)} in column '{declared.columns[name]}' {why}"))
        values[name] = read
    for name, text in declared.constants.items():
        values[name] = text
        types[name] = "numeric" if infer_kind(pd.Series([text])) == "numeric" else "categorical"
    return values.astype(object).where(values.notna(), None), types, unreadable


def _why_unreadable(text: str, kind: Kind, *, inferred: bool) -> str:
    why = why_not_a_number(text) if kind == "numeric" else "is not a date; write it as 2024-01-31"
    return why + (
        ". If the column holds codes, give it `type: categorical` under `variables`" if inferred else ""
    )
