"""Reads the definitions of tables and views from `schemas/`."""

import re
from dataclasses import dataclass
from functools import cache

import pyarrow as pa
import yaml

from radlake.resources import locate

FORMAT_PROPERTY = "radlake.format"
FORMAT_VERSION = 2

_TEXT = r"'((?:[^']|'')*)'"
_COLUMN = re.compile(rf"^\s+(\w+) ([A-Z<>]+) COMMENT {_TEXT},?$", re.MULTILINE)
_SCALARS = {
    "STRING": pa.string(),
    "INT": pa.int32(),
    "BIGINT": pa.int64(),
    "DOUBLE": pa.float64(),
    "BOOLEAN": pa.bool_(),
    "BINARY": pa.binary(),
}
_TYPES = _SCALARS | {f"ARRAY<{name}>": pa.list_(pa.field("element", t)) for name, t in _SCALARS.items()}


@dataclass(frozen=True)
class Table:
    """A Delta table's definition. Each field's `comment` is in its metadata."""

    description: str
    schema: pa.Schema
    properties: dict[str, str]

    @property
    def append_only(self) -> bool:
        """Whether stages only ever add rows to it."""
        return self.description.endswith("Append-only.")

    @property
    def holds_tasks(self) -> bool:
        """Whether its rows are in use only while `current_tasks` lists their task."""
        return "task" in self.schema.names


@dataclass(frozen=True)
class View:
    """A query that Spark and DuckDB both run."""

    description: str
    query: str


def _table(name: str, text: str) -> Table:
    columns, _, tail = text.partition("\n) COMMENT ")
    fields = [
        pa.field(column, _TYPES[kind], metadata={"comment": comment.replace("''", "'")})
        for column, kind, comment in _COLUMN.findall(columns)
    ]
    description = re.match(_TEXT, tail)
    if description is None or len(fields) != columns.count("\n"):
        raise ValueError(f"schemas/tables/{name}.sql needs one commented column a line, and a table comment")
    # Statistics would copy subjects' names into the Delta log.
    properties = {FORMAT_PROPERTY: str(FORMAT_VERSION), "delta.dataSkippingNumIndexedCols": "0"}
    properties |= dict(re.findall(rf"{_TEXT} = {_TEXT}", tail))
    return Table(description[1].replace("''", "'"), pa.schema(fields), properties)


def _view(text: str) -> View:
    lines = text.splitlines()
    comments = [line.removeprefix("--").strip() for line in lines if line.startswith("--")]
    return View(" ".join(comments), "\n".join(line for line in lines if not line.startswith("--")))


def _files(folder: str) -> dict[str, str]:
    return {file.stem: file.read_text("utf-8") for file in sorted((locate("schemas") / folder).glob("*.sql"))}


@cache
def tables() -> dict[str, Table]:
    """Every table, by name."""
    return {name: _table(name, text) for name, text in _files("tables").items()}


@cache
def views() -> dict[str, View]:
    """Every view, by name."""
    return {name: _view(text) for name, text in _files("views").items()}


@cache
def upgrades() -> dict[str, str]:
    """For each table that replaces one of format 1, the query that gives its rows from that format."""
    return {name: _view(text).query for name, text in _files("format-1").items()}


@cache
def format_1_schemas() -> dict[str, pa.Schema]:
    """Every table of format 1, by name."""
    listed = yaml.safe_load((locate("schemas") / "format-1" / "tables.yaml").read_bytes())
    return {
        name: pa.schema((column, _TYPES[kind]) for column, kind in map(str.split, columns.split(",")))
        for name, columns in listed.items()
    }


def sources(query: str) -> list[str]:
    """Name whatever a query reads from."""
    return re.findall(r"\b(?:FROM|JOIN)\s+(\w+)", query, re.IGNORECASE)


def needed_by(query: str, *, within: tuple[str, ...] = ()) -> list[str]:
    """List the tables and views that a query may read, each after those that it reads itself."""
    found: list[str] = []
    for word in dict.fromkeys(re.findall(r"\w+", query.lower())):
        if word in tables():
            found.append(word)
        elif word in views() and word not in within:
            found += [*needed_by(" ".join(sources(views()[word].query)), within=(*within, word)), word]
    return list(dict.fromkeys(found))
