"""Reads a lake through `deltalake` and DuckDB, without a JVM."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import duckdb
import pyarrow as pa
import pyarrow.dataset as ds
from deltalake import DeltaTable
from deltalake.exceptions import TableNotFoundError
from pyarrow import fs

from radlake import storage
from radlake.errors import RadlakeError, StudyError, suggestion
from radlake.lake import schemas
from radlake.lake.cells import Cell, cells_in

if TYPE_CHECKING:
    import pandas as pd

Parameters = Sequence[Any] | Mapping[str, Any] | None

_SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    # Arrow datasets have no row estimates, so joins keep their written order, largest table first.
    # Reordered, `features` can hash a copy of each vector for every one of its values.
    "disabled_optimizers": "join_order,build_side_probe_side",
    "temp_directory": str(Path(tempfile.gettempdir(), f"radlake-duckdb-{os.getpid()}")),
}
_SPARK_DIALECT = "CREATE MACRO try_element_at(list, place) AS list[place]"
ROWS_PER_BATCH = 16_384


def _explained(error: duckdb.Error) -> RadlakeError:
    if unknown := re.search(r"Table with name (\S+) does not exist", str(error)):
        name = unknown[1].strip('"')
        return StudyError(
            f"There is no view '{name}'; {suggestion(name, [*schemas.views(), *schemas.tables()])}"
        )
    return (StudyError if isinstance(error, duckdb.ProgrammingError) else RadlakeError)(str(error))


class Lake:
    """The tables and views of one study. Every query sees the latest commits."""

    def __init__(self, uri: str) -> None:
        self.uri = uri
        self._opened: dict[str, DeltaTable] = {}

    def sql(self, query: str, params: Parameters = None) -> pd.DataFrame:
        """Answer a query in DuckDB's SQL; `params` fill its `?` or `$name` placeholders.

        Raises:
            StudyError: If the query is wrong.
        """
        with self._connect(query) as connection:
            return connection.execute(query, params).df()

    def arrow(self, query: str, params: Parameters = None) -> pa.Table:
        """Answer a query as an Arrow table."""
        with self._connect(query) as connection:
            return connection.sql(query, params=params).to_arrow_table()

    @contextmanager
    def stream(self, query: str) -> Iterator[pa.RecordBatchReader]:
        """Answer a query a batch at a time."""
        with self._connect(query) as connection:
            answer: duckdb.DuckDBPyRelation | None = connection.sql(query)
            yield pa.table({}).to_reader() if answer is None else answer.to_arrow_reader(ROWS_PER_BATCH)

    def rows(self, query: str, params: Parameters = None) -> list[dict[str, Any]]:
        """Answer a query as one dictionary per row, with None for null."""
        rows: list[dict[str, Any]] = self.arrow(query, params).to_pylist()
        return rows

    def cursor(self) -> duckdb.DuckDBPyConnection:
        """Open an empty DuckDB session. What it creates is gone once it is closed."""
        return self._database.cursor().begin()

    @cached_property
    def _database(self) -> duckdb.DuckDBPyConnection:
        return duckdb.connect(config=_SETTINGS).execute(_SPARK_DIALECT)

    @contextmanager
    def _connect(self, query: str) -> Iterator[duckdb.DuckDBPyConnection]:
        """Open DuckDB on the tables and views that a query names; on all of them for a catalogue query."""
        names = schemas.needed_by(query)
        if not names or "information_schema" in query.lower():
            names = schemas.needed_by(" ".join([*schemas.tables(), *schemas.views()]))
        with self.cursor() as connection:
            for name in names:
                if name in schemas.tables():
                    connection.register(name, self.dataset(name))
                else:
                    connection.execute(f"CREATE TEMP VIEW {name} AS {schemas.views()[name].query}")
            try:
                yield connection
            except duckdb.Error as error:
                raise _explained(error) from None

    def missing(self, table: str, keys: Iterable[str], column: str = "key") -> set[str]:
        """Return the keys that a table does not hold yet."""
        wanted = set(keys)
        return wanted.difference(self.select(table, wanted, [column], by=column)[column].to_pylist())

    def select(self, table: str, keys: Iterable[str], columns: Sequence[str], by: str = "key") -> pa.Table:
        """Return these columns of the rows that have one of the keys."""
        return self.dataset(table).to_table(
            list(columns), ds.field(by).isin(pa.array(list(keys), pa.string()))
        )

    def files_with(self, table: str, keys: Iterable[str]) -> list[str]:
        """Return the data files that hold any of these keys."""
        names = self.select(table, keys, ["__filename"])["__filename"].unique().to_pylist()
        return [f"{self.location(table)}/{name}" for name in sorted(names)]

    def locate(self, keys: Iterable[str]) -> dict[str, Cell]:
        """Find rows of `volumes`, so that a worker can load their voxels without a shuffle."""
        wanted = set(keys)
        table = self.delta("volumes") if wanted else None
        if table is None:
            return {}
        folder = self.location("volumes")
        files = [f"{folder}/{uri.rpartition('/')[2]}" for uri in table.file_uris()]
        return {key: cell for file in files for key, cell in cells_in(file) if key in wanted}

    def feature_names(self, names_key: str) -> list[str]:
        """Return the ordered names of a packed vector's values."""
        query = "SELECT feature FROM feature_names WHERE names_key = ? ORDER BY position"
        return [row["feature"] for row in self.rows(query, [names_key])]

    def forgotten(self) -> set[str]:
        """The `person_id` of everyone who must stay out of the lake."""
        return {row["tombstone"] for row in self.rows("SELECT tombstone FROM forgotten")}

    def versions(self, tables: Iterable[str]) -> dict[str, int]:
        """Return the current Delta version of each of these tables that exists."""
        return {name: table.version() for name in tables if (table := self.delta(name)) is not None}

    def location(self, table: str) -> str:
        """Return the folder of a Delta table."""
        return f"{self.uri}/tables/{table}"

    def delta(self, name: str) -> DeltaTable | None:
        """Open the latest version of a table; None until something has been written to it."""
        if name in self._opened:
            self._opened[name].update_incremental()
            return self._opened[name]
        if not storage.exists(f"{self.location(name)}/_delta_log"):
            return None
        try:
            table = DeltaTable(self.location(name), storage_options=self.storage_options())
        except TableNotFoundError:
            return None
        stored = int(table.metadata().configuration[schemas.FORMAT_PROPERTY])
        if stored > schemas.FORMAT_VERSION:
            raise RadlakeError(
                f"{self.location(name)} has format {stored}, and this radlake reads up to "
                f"{schemas.FORMAT_VERSION}; upgrade radlake."
            )
        return self._opened.setdefault(name, table)

    def dataset(self, name: str) -> ds.Dataset:
        """Return a table's current files as an Arrow dataset."""
        schema = schemas.tables()[name].schema
        table = self.delta(name)
        if table is None:
            return ds.dataset(schema.empty_table())
        system, path = storage.filesystem(self.location(name))
        return table.to_pyarrow_dataset(filesystem=fs.SubTreeFileSystem(path, system), schema=schema)

    def storage_options(self) -> dict[str, str]:
        """Settings for `deltalake`, which takes credentials from the environment itself."""
        if not storage.is_remote(self.uri):
            return {}
        options = {"aws_region": storage.s3_region()}
        if endpoint := storage.s3_endpoint():
            options |= {"aws_endpoint_url": endpoint, "allow_http": str(endpoint.startswith("http:")).lower()}
        return options
