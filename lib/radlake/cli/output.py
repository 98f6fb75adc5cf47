"""Prints rows for people and for programs."""

from __future__ import annotations

import json
import math
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from itertools import islice
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from radlake.cli.options import Format

if TYPE_CHECKING:
    import pyarrow as pa

MAX_TABLE_ROWS = 2000
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """Replace the characters that would command a terminal."""
    return _CONTROL.sub("?", text)


def say(text: str, *, style: str = "", stderr: bool = False) -> None:
    """Print text as it is."""
    Console(stderr=stderr).print(Text(printable(text), style), soft_wrap=True)


def _shown(value: Any) -> Text:
    text = "" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)
    return Text(printable(text))


def print_table(rows: Sequence[Mapping[str, Any]], *, title: str = "", columns: Sequence[str] = ()) -> None:
    """Print rows under their keys. Long cells wrap on a terminal, and nothing is ever cut."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True, padding=(0, 1))
    for column in columns or rows[0]:
        numeric = all(isinstance(row[column], int | float | None) for row in rows)
        table.add_column(_shown(column), justify="right" if numeric else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(_shown, row.values()))
    if title:
        say(f"\n{title}", style="bold")
    Console(width=None if sys.stdout.isatty() else 100_000).print(table)


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _unusual(value: Any) -> Any:
    """Stand in for a value that JSON has no type for."""
    if isinstance(value, Decimal):
        return int(value) if value == value.to_integral_value() else float(value)
    return str(value)


def to_json(value: Any, indent: int | None = None) -> str:
    """Write strict JSON, with null for NaN and infinity."""
    try:
        return json.dumps(value, indent=indent, default=_unusual, allow_nan=False)
    except ValueError:
        return json.dumps(_finite(value), indent=indent, default=_unusual)


def print_rows(schema: pa.Schema, batches: Iterable[pa.RecordBatch], style: Format) -> None:
    """Print a stream of rows."""
    if style is Format.csv:
        from radlake.report.spreadsheets import write_csv

        sys.stdout.flush()
        write_csv(schema, batches, sys.stdout.buffer)
        return
    names = [f"{name}_{i + 1}" if name in schema.names[:i] else name for i, name in enumerate(schema.names)]
    rows = (row for batch in batches for row in batch.rename_columns(names).to_pylist())
    if style is Format.json:
        print("[", end="")
        for number, row in enumerate(rows):
            sys.stdout.write((",\n " if number else "\n ") + to_json(row))
        print("\n]")
        return
    print_table(list(islice(rows, MAX_TABLE_ROWS)), columns=names)
    if next(rows, None) is not None:
        say(f"These are the first {MAX_TABLE_ROWS:,} rows; --format csv or json gives them all.", stderr=True)
