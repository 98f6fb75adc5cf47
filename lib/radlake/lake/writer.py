"""The one way to change a table: write data files, then add and remove files in one Delta commit."""

import json
import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import islice
from typing import Any, ClassVar, Protocol, TypeAlias

import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
from deltalake import DeltaTable, Schema
from deltalake.transaction import AddAction, RemoveAction

from radlake.lake import datafiles, schemas
from radlake.lake.datafiles import DataFile
from radlake.lake.reader import Lake, Values, among


class TypedRow(Protocol):
    """A dataclass whose fields are columns of the table that it names."""

    table: ClassVar[str]


Rows: TypeAlias = Iterable[TypedRow] | Iterable[Mapping[str, Any]] | pd.DataFrame | pa.Table

APPENDED_FILE_BYTES = 64 << 20
"""Other tables have a file per row group, since changing a row rewrites its file."""
_ROWS_AT_ONCE = 8192
_CHANGED_PEOPLE = """
SELECT person_id FROM (
  SELECT person_id, hash(hash(w))::HUGEINT AS mark FROM wanted w
  UNION ALL SELECT person_id, -hash(hash(h))::HUGEINT FROM held h
) GROUP BY person_id HAVING sum(mark) <> 0
"""


def arrow_of(table: str, rows: Rows, stage: str | None = None) -> pa.Table:
    """Give rows a table's columns and types, and mark them as a stage's. What is left out or NaN is null."""
    schema = schemas.tables()[table].schema
    pieces = []
    for columns, length in _columns(rows):
        if unknown := columns.keys() - set(schema.names):
            raise KeyError(f"table {table} has no columns {sorted(unknown)}")
        if stage is not None:
            columns["stage"] = pa.repeat(stage, length)
        arrays = [_typed(columns.get(field.name), field.type, length) for field in schema]
        pieces.append(pa.table(arrays, schema=schema))
    return pa.concat_tables(pieces) if pieces else schema.empty_table()


def _columns(rows: Rows) -> Iterator[tuple[dict[str, Any], int]]:
    if isinstance(rows, pa.Table):
        yield dict(zip(rows.column_names, rows.columns, strict=True)), len(rows)
    elif isinstance(rows, pd.DataFrame):
        yield {str(name): column.astype(object) for name, column in rows.items()}, len(rows)
    else:
        records = (row if isinstance(row, Mapping) else vars(row) for row in rows)
        while some := list(islice(records, _ROWS_AT_ONCE)):
            yield {name: [row.get(name) for row in some] for name in set().union(*some)}, len(some)


def _typed(values: Any, kind: pa.DataType, length: int) -> pa.Array | pa.ChunkedArray:
    if isinstance(values, pa.Array | pa.ChunkedArray) and values.null_count < length:
        return values.cast(kind)
    if values is None or isinstance(values, pa.Array | pa.ChunkedArray):
        return pa.nulls(length, kind)
    return pa.array(values, kind, from_pandas=True)


def create(lake: Lake, table: str) -> DeltaTable:
    """Open a table, creating it or adding columns as its schema file asks."""
    definition = schemas.tables()[table]
    delta = lake.delta(table) or DeltaTable.create(
        lake.location(table),
        definition.schema,
        name=table,
        description=definition.description,
        configuration=definition.properties,
        storage_options=lake.storage_options(),
        raise_if_key_not_exists=False,
    )
    stored = {field.name for field in delta.schema().fields}
    if new := [field for field in definition.schema if field.name not in stored]:
        delta.alter.add_columns(Schema.from_arrow(pa.schema(new)).fields)
    return delta


def additions(files: Iterable[DataFile]) -> list[AddAction]:
    """Describe new files to Delta. Column statistics are left out, since they would name subjects."""
    now = int(time.time() * 1000)
    return [
        AddAction(file.name, file.n_bytes, {}, now, True, json.dumps({"numRecords": file.n_rows}))
        for file in files
    ]


def commit(lake: Lake, table: str, *, add: Iterable[DataFile] = (), remove: Collection[str] = ()) -> None:
    """Add files to a table and remove others, in one commit."""
    now = int(time.time() * 1000)
    removals = [RemoveAction(path=name, data_change=True, deletion_timestamp=now) for name in remove]
    actions: list[AddAction | RemoveAction] = [*additions(add), *removals]
    if actions:
        delta = lake.delta(table) or create(lake, table)
        delta.create_write_transaction(actions, "append", delta.schema())


def store(lake: Lake, table: str, pieces: Iterable[pa.Table], *, replacing: Collection[str] = ()) -> None:
    """Add rows in one commit, which also removes the files that they replace."""
    create(lake, table)
    most_bytes = APPENDED_FILE_BYTES if schemas.tables()[table].append_only else 1
    files = datafiles.write(lake.location(table), table, pieces, most_bytes=most_bytes)
    commit(lake, table, add=files, remove=replacing)


def changes(
    lake: Lake, table: str, wanted: pa.Table, *, stage: str | None, people: Values | None
) -> tuple[pa.Table, list[str]]:
    """Work out the least change that makes these the rows of a table, or of a stage or some people in it.

    Returns:
        The rows to write, and the files that they replace: those that hold a row which is no longer wanted.
    """
    scope = ds.scalar(True) if stage is None else among("stage", [stage])
    scope = scope if people is None else scope & among("person_id", people)
    files = list(lake.files(table)) if people is None else lake.files_with(table, people, by="person_id")
    if not files:
        return wanted, []
    held = lake.dataset(table, files).to_table([*wanted.column_names, "__filename"], scope)
    if people is None and "person_id" in wanted.column_names:
        # Hashes find the few people who changed several times faster than comparing whole rows does.
        changed = lake.arrow(_CHANGED_PEOPLE, held=held.drop("__filename"), wanted=wanted)["person_id"]
        return changes(lake, table, wanted.filter(among("person_id", changed)), stage=stage, people=changed)
    same = " AND ".join(f'held."{name}" IS NOT DISTINCT FROM gone."{name}"' for name in wanted.column_names)
    rows = "SELECT * EXCLUDE (__filename) FROM held"
    query = f"""
        SELECT DISTINCT __filename FROM held SEMI JOIN ({rows} EXCEPT ALL FROM wanted) AS gone ON {same}
    """
    stale = lake.arrow(query, held=held, wanted=wanted)["__filename"].to_pylist()
    kept = held.filter(~among("__filename", stale))
    fresh = arrow_of(table, lake.arrow(f"FROM wanted EXCEPT ALL {rows}", held=kept, wanted=wanted))
    return pa.concat_tables([fresh, lake.dataset(table, stale).to_table(filter=~scope)]), stale


def replace(lake: Lake, table: str, rows: pa.Table, stale: Collection[str]) -> None:
    """Commit what `changes` found. A person's rows go together, so that a correction touches few files."""
    rows = rows.sort_by("person_id") if "person_id" in rows.column_names else rows
    store(
        lake,
        table,
        (rows.slice(at, _ROWS_AT_ONCE) for at in range(0, len(rows), _ROWS_AT_ONCE)),
        replacing=stale,
    )
