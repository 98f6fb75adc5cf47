"""What a worker does with its rows of a plan: turn them into typed tasks, run those, and write their rows."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

import pandas as pd
import pyarrow as pa
from pydantic import TypeAdapter

from radlake.lake.datafiles import DataFile, FileWriter
from radlake.lake.writer import Rows, TypedRow, arrow_of

Task = TypeVar("Task")

VECTOR_KEYS = "vector_keys"
"""The column of an aggregation's plan that lists the rows of `vectors` that each task reads."""


@dataclass(frozen=True)
class Block:
    """Many rows of one table, which a task may yield in place of an object for each."""

    table: str
    rows: Rows


Outputs: TypeAlias = Iterable[TypedRow | Block]


class Receipt(NamedTuple):
    """What a worker reports for one table: the file that it wrote, or the rows as an Arrow stream."""

    table: str
    name: str = ""
    n_bytes: int = 0
    n_rows: int = 0
    rows: bytes = b""

    @property
    def file(self) -> DataFile:
        """The file to commit."""
        return DataFile(self.name, self.n_bytes, self.n_rows)


RECEIPT_COLUMNS = "table STRING, name STRING, n_bytes BIGINT, n_rows BIGINT, rows BINARY"


@dataclass(frozen=True)
class Work(Generic[Task]):
    """What to do with each row of a plan.

    Attributes:
        task_type: A dataclass whose fields are the plan's columns; structs, lists and maps become its nested
            dataclasses, lists and dictionaries.
        function: Takes a task, and in an aggregation its rows of `vectors` as well, sorted by key.
        folders: The folder of each table that workers write to, in the order of their commits. Rows of any
            other table go back to the driver.
    """

    task_type: type[Task]
    function: Callable[..., Outputs]
    folders: Mapping[str, str]

    def task(self, row: Mapping[Any, Any]) -> Task:
        """Give a row of the plan its type."""
        task: Task = _adapter(self.task_type).validate_python(row)  # type: ignore[arg-type]
        return task

    def outputs(
        self, rows: Iterable[Mapping[Any, Any]], vectors: pd.DataFrame | None = None
    ) -> Iterator[Outputs]:
        """Run tasks, one at a time."""
        by_key = None if vectors is None else vectors.drop_duplicates("key").set_index("key").sort_index()
        for row in rows:
            if by_key is None:
                yield self.function(self.task(row))
            else:
                found = by_key.index.get_indexer(pd.Index(row[VECTOR_KEYS], dtype=object).unique())
                found.sort()
                yield self.function(self.task(row), by_key.iloc[found[found >= 0]].reset_index())

    def store(self, tasks: Iterable[Outputs]) -> list[Receipt]:
        """Write what some tasks yield, as one file per table."""
        writers = {table: FileWriter(folder, table) for table, folder in self.folders.items()}
        returned: dict[str, list[pa.Table]] = defaultdict(list)
        for outputs in tasks:
            for table, rows in _by_table(outputs):
                (writers[table].add if table in writers else returned[table].append)(arrow_of(table, rows))
                del rows  # Voxels are freed before the next task starts.
        written = [Receipt(table, *file) for table, writer in writers.items() for file in writer.close()]
        return written + [Receipt(table, rows=_stream(pieces)) for table, pieces in returned.items()]


@cache
def _adapter(task_type: type) -> TypeAdapter[Any]:
    return TypeAdapter(task_type)


def _by_table(outputs: Outputs) -> Iterator[tuple[str, Rows]]:
    rows: dict[str, list[TypedRow]] = defaultdict(list)
    for output in outputs:
        if isinstance(output, Block):
            yield output.table, output.rows
        else:
            rows[output.table].append(output)
    while rows:
        yield rows.popitem()


def _stream(pieces: list[pa.Table]) -> bytes:
    sink, table = pa.BufferOutputStream(), pa.concat_tables(pieces).combine_chunks()
    with pa.ipc.new_stream(sink, table.schema) as stream:
        stream.write_table(table)
    return bytes(sink.getvalue())
