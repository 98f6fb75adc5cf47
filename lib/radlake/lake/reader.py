"""Reads a lake through `deltalake` and DuckDB, without a JVM."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias
from urllib.parse import unquote

import duckdb
import pyarrow as pa
import pyarrow.dataset as ds
from deltalake import DeltaTable
from deltalake.exceptions import DeltaError, TableNotFoundError
from pyarrow import fs

from radlake import storage
from radlake.cell import Cell
from radlake.errors import DamageError, RadlakeError, StudyError, suggestion
from radlake.keys import digest
from radlake.lake import schemas
from radlake.lake.integrity import require_sound
from radlake.lake.lock import COMMITTING_BY_RENAME
from radlake.lake.voxels import Address, addresses_in

if TYPE_CHECKING:
    import pandas as pd

Parameters = Sequence[Any] | Mapping[str, Any] | None
Values: TypeAlias = Iterable[str | None] | pa.Array | pa.ChunkedArray

_SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    # Arrow datasets have no row estimates, so joins keep their written order, largest table first.
    # Reordered, `features` can hash a copy of each vector for every one of its values.
    "disabled_optimizers": "join_order,build_side_probe_side",
    "temp_directory": str(Path(tempfile.gettempdir(), f"radlake-duckdb-{os.getpid()}")),
}
_MACROS = """
CREATE MACRO try_element_at(list, place) AS list[place];
CREATE MACRO digest(parts) AS left(sha256(CAST(parts AS VARCHAR)), 32);
"""
"""A function of Spark's; and for plans `digest(json_array(...))`, which is `keys.digest` on ASCII text."""
_CHECKED = ds.ParquetFragmentScanOptions(page_checksum_verification=True)
_REPEATED = {"task", "person_id", "scan_id", "names_key", *Cell.columns()}
"""Text that a task repeats in each of its rows. Read as dictionaries, it is queried a third faster."""
UNMARKED = 0
"""The format of a table that a migration has filled and not yet marked."""
ROWS_PER_BATCH = 16_384


def among(column: str, values: Values) -> ds.Expression:
    """Match the rows whose text in a column is one of these; None matches null."""
    if not isinstance(values, pa.Array | pa.ChunkedArray):
        values = pa.array(list(values), pa.string())
    values = values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values
    return ds.field(column).isin(values.cast(pa.string()))


def _explained(error: duckdb.Error) -> RadlakeError:
    if unknown := re.search(r"Table with name (\S+) does not exist", str(error)):
        name = unknown[1].strip('"')
        return StudyError(
            f"There is no view '{name}'; {suggestion(name, [*schemas.views(), *schemas.tables()])}"
        )
    return (StudyError if isinstance(error, duckdb.ProgrammingError) else RadlakeError)(str(error))


def _format_of(table: DeltaTable) -> int:
    return int(table.metadata().configuration.get(schemas.FORMAT_PROPERTY, UNMARKED))


class _Files(ds.FileSystemDataset):  # type: ignore[misc]
    """Data files that are read only a little ahead of a query, where Arrow would read millions of rows."""

    def scanner(self, **options: Any) -> ds.Scanner:
        ahead = {"batch_size": ROWS_PER_BATCH, "batch_readahead": 2, "fragment_readahead": 2}
        return super().scanner(**(ahead | options))


class Lake:
    """The tables and views of one study. Every query sees the latest commits."""

    def __init__(self, uri: str) -> None:
        self.uri = uri
        self._opened: dict[str, DeltaTable] = {}
        self._upgraded: dict[str, pa.Table] = {}

    def sql(self, query: str, params: Parameters = None, **tables: Any) -> pd.DataFrame:
        """Answer a query in DuckDB's SQL; `params` fill its `?` or `$name` placeholders.

        The query may also read any Arrow table or DataFrame that is passed by name.

        Raises:
            StudyError: If the query is wrong.
        """
        with self._connect(query, tables) as connection:
            return connection.execute(query, params).df()

    def arrow(self, query: str, params: Parameters = None, **tables: Any) -> pa.Table:
        """Answer a query as an Arrow table."""
        with self._connect(query, tables) as connection:
            return connection.sql(query, params=params).to_arrow_table()

    @contextmanager
    def stream(self, query: str) -> Iterator[pa.RecordBatchReader]:
        """Answer a query a batch at a time."""
        with self._connect(query, {}) as connection:
            answer: duckdb.DuckDBPyRelation | None = connection.sql(query)
            yield pa.table({}).to_reader() if answer is None else answer.to_arrow_reader(ROWS_PER_BATCH)

    def rows(self, query: str, params: Parameters = None, **tables: Any) -> list[dict[str, Any]]:
        """Answer a query as one dictionary per row, with None for null."""
        rows: list[dict[str, Any]] = self.arrow(query, params, **tables).to_pylist()
        return rows

    def cursor(self) -> duckdb.DuckDBPyConnection:
        """Open an empty DuckDB session. What it creates is gone once it is closed."""
        return self._database.cursor().begin()

    @cached_property
    def _database(self) -> duckdb.DuckDBPyConnection:
        return duckdb.connect(config=_SETTINGS).execute(_MACROS)

    @contextmanager
    def _connect(self, query: str, given: Mapping[str, Any]) -> Iterator[duckdb.DuckDBPyConnection]:
        """Open DuckDB on the tables and views that a query names; on all of them for a catalogue query."""
        names = schemas.needed_by(query, within=tuple(given))
        if not (names or given) or "information_schema" in query.lower():
            names = schemas.needed_by(" ".join([*schemas.tables(), *schemas.views()]))
        with self.cursor() as connection:
            for name, table in given.items():
                connection.register(name, table)
            for name in (name for name in names if name not in given):
                if name in schemas.tables():
                    connection.register(name, self._for_queries(name))
                else:
                    connection.execute(f"CREATE TEMP VIEW {name} AS {schemas.views()[name].query}")
            try:
                with self.naming_damage():
                    yield connection
            except duckdb.Error as error:
                raise _explained(error) from None
        # Otherwise what a scan read ahead stays with Arrow, and adds to the next step's peak.
        pa.default_memory_pool().release_unused()

    @contextmanager
    def naming_damage(self) -> Iterator[None]:
        """If a read fails within the block, look among the tables in use for a damaged file to blame."""
        try:
            yield
        except (OSError, pa.ArrowException, duckdb.InvalidInputException, duckdb.IOException):
            # Images name their own file, and would take long to read.
            require_sound(self, sorted(self._opened.keys() - {"volumes"}), read=True)
            raise

    def missing(self, table: str, keys: Iterable[str], column: str = "key") -> set[str]:
        """Return the keys that a table does not hold yet."""
        wanted = set(keys)
        return wanted.difference(self.select(table, wanted, [column], by=column)[column].to_pylist())

    def select(self, table: str, keys: Values, columns: Sequence[str], by: str = "key") -> pa.Table:
        """Return these columns of the rows that have one of the keys, opening only the files with any."""
        keys = keys if isinstance(keys, pa.Array | pa.ChunkedArray) else list(keys)
        if not len(keys):
            return self.dataset(table, []).to_table(list(columns), ds.scalar(False))
        narrow = set(columns) <= {by, "__filename"} or self.awaits_upgrade(table)
        files = None if narrow else self.files_with(table, keys, by=by)
        return self.dataset(table, files).to_table(list(columns), among(by, keys), fragment_readahead=1)

    def files_with(self, table: str, keys: Values, by: str = "key") -> list[str]:
        """Name the data files that hold any of these keys."""
        return sorted(self.select(table, keys, ["__filename"], by)["__filename"].unique().to_pylist())

    def address_rows(self) -> pa.Table:
        """Return what `volume_addresses` should hold, opening only the files that it does not list yet."""
        files = self.files("volumes")
        listed = self.dataset("volume_addresses").to_table(filter=among("file", files))
        new = sorted(files.keys() - set(listed["file"].unique().to_pylist()))
        found = [addresses_in(self.location("volumes"), name).cast(listed.schema) for name in new]
        return pa.concat_tables([listed, *found])

    def addresses(self) -> pa.Table:
        """Return each stored volume's `key` and `person_id`, and its `address` as a struct for `Address`."""
        query = """
            SELECT key, min(person_id) AS person_id,
              min({'file': $folder || '/' || file, 'row_group': row_group, 'row': "row"}) AS address
            FROM listed GROUP BY key
        """
        return self.arrow(query, {"folder": self.location("volumes")}, listed=self.address_rows())

    def locate(self, keys: Values) -> dict[str, Address]:
        """Find a few rows of `volumes`."""
        rows = self.addresses().filter(among("key", keys)).to_pylist()
        return {row["key"]: Address(**row["address"]) for row in rows}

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

    def state(self, names: Iterable[str]) -> str:
        """Hash the versions of these tables, and of the tables behind these views."""
        tables = {name: self.delta(name) for name in schemas.needed_by(" ".join(names))}
        return digest({name: (each.metadata().id, each.version()) for name, each in tables.items() if each})

    def stored_tables(self) -> list[str]:
        """Name the folders under `tables`."""
        system, path = storage.filesystem(f"{self.uri}/tables")
        return sorted(
            each.base_name
            for each in system.get_file_info(fs.FileSelector(path, allow_not_found=True))
            if not each.is_file
        )

    def has_log(self, name: str) -> bool:
        """Tell whether anything was ever committed to a table, without reading its log."""
        system, path = storage.filesystem(f"{self.location(name)}/_delta_log")
        return any(
            each.extension == "json"
            for each in system.get_file_info(fs.FileSelector(path, allow_not_found=True))
        )

    def reopen(self) -> None:
        """Forget what was read of the tables' logs, after tables were replaced or removed."""
        self._opened.clear()
        self._upgraded.clear()

    def location(self, table: str) -> str:
        """Return the folder of a Delta table."""
        return f"{self.uri}/tables/{table}"

    def delta(self, name: str) -> DeltaTable | None:
        """Open the latest version of a table; None until something has been written to it."""
        if not storage.exists(f"{self.location(name)}/_delta_log"):
            return None
        try:
            if name in self._opened:
                self._opened[name].update_incremental()
                return self._opened[name]
            table = DeltaTable(self.location(name), storage_options=self.storage_options())
        except TableNotFoundError:
            return None
        except DeltaError as error:
            raise DamageError(f"{self.location(name)} has a log that cannot be read") from error
        if (stored := _format_of(table)) > schemas.FORMAT_VERSION:
            raise RadlakeError(
                f"{self.location(name)} has format {stored}, and this radlake reads up to "
                f"{schemas.FORMAT_VERSION}; upgrade radlake."
            )
        if table.protocol().min_reader_version > 1:
            raise RadlakeError(
                f"{self.location(name)} uses deletion vectors or column mapping, which radlake does not "
                "read; drop that table feature."
            )
        return self._opened.setdefault(name, table)

    def format_of(self, name: str) -> int | None:
        """Return a table's format version; None if there is no such table."""
        return None if (table := self.delta(name)) is None else _format_of(table)

    def files(self, name: str) -> dict[str, int]:
        """Return the size in bytes of each of a table's current data files, by name."""
        if (table := self.delta(name)) is None:
            return {}
        added = pa.table(table.get_add_actions())
        paths = map(unquote, added["path"].to_pylist()) if len(added) else ()
        return dict(sorted(zip(paths, added["size_bytes"].to_pylist() if len(added) else (), strict=True)))

    def dataset(self, name: str, files: Iterable[str] | None = None) -> ds.Dataset:
        """Return a table, or some of its files, as an Arrow dataset. A column that a file lacks is null."""
        schema = schemas.tables()[name].schema
        if self.awaits_upgrade(name):
            return ds.dataset(self._upgrade(name, schema))
        return self._files_as(name, schema, self.files(name) if files is None else files)

    def _for_queries(self, name: str) -> ds.Dataset:
        table, coded = schemas.tables()[name], pa.dictionary(pa.int32(), pa.string())
        if not table.holds_tasks or self.awaits_upgrade(name):
            return self.dataset(name)
        fields = (field.with_type(coded) if field.name in _REPEATED else field for field in table.schema)
        return self._files_as(name, pa.schema(fields), self.files(name))

    def awaits_upgrade(self, name: str) -> bool:
        """Tell whether a table's rows still come from tables of format 1."""
        if name not in schemas.upgrades() or self.format_of(name) not in (None, 1):
            return False
        return any(self.format_of(source) == 1 for source in schemas.sources(schemas.upgrades()[name]))

    def _upgrade(self, name: str, schema: pa.Schema) -> pa.Table:
        """Work out a table's rows from the tables of format 1, which stay as they are until migrated."""
        if name not in self._upgraded:
            query, earlier = schemas.upgrades()[name], schemas.format_1_schemas()
            with self.cursor() as connection:
                for source in set(schemas.sources(query)).intersection(earlier):
                    connection.register(source, self._files_as(source, earlier[source], self.files(source)))
                rows = connection.sql(query).to_arrow_table()
            columns = [
                rows[field.name].cast(field.type)
                if field.name in rows.column_names
                else pa.nulls(len(rows), field.type)
                for field in schema
            ]
            self._upgraded[name] = pa.table(columns, schema=schema)
        return self._upgraded[name]

    def _files_as(self, name: str, schema: pa.Schema, files: Iterable[str]) -> ds.Dataset:
        system, path = storage.filesystem(self.location(name))
        folder = fs.SubTreeFileSystem(path, system)
        coded = [field.name for field in schema if pa.types.is_dictionary(field.type)]
        parquet = ds.ParquetFileFormat(dictionary_columns=coded, default_fragment_scan_options=_CHECKED)
        return _Files([parquet.make_fragment(file, folder) for file in files], schema, parquet, folder)

    def storage_options(self) -> dict[str, str]:
        """Settings for `deltalake`."""
        if store := storage.store_of(self.uri):
            return store.delta_options()
        return {"mount_allow_unsafe_rename": "true"} if Path(self.uri) in COMMITTING_BY_RENAME else {}
