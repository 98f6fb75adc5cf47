"""Creates tables and commits the rows that the driver already holds: plans, names and accounts.

These rows go through `deltalake`, whose commit takes milliseconds where Spark's takes about a second.
What needs voxels or feature values is computed on Spark (see `compute`).
"""

from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any, TypeAlias

import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
from deltalake import DeltaTable, write_deltalake

from radlake.lake import schemas
from radlake.lake.reader import Lake

Row = Mapping[str, Any]
Rows: TypeAlias = Iterable[Row] | pd.DataFrame

_ROWS_AT_ONCE = 8192


def frame_of(table: str, rows: Rows) -> pd.DataFrame:
    """Arrange rows in a table's columns; a column that is left out is null."""
    frame = rows if isinstance(rows, pd.DataFrame) else pd.DataFrame(list(rows), dtype=object)
    names = _schema_with(table, frame.columns).names
    nulls = pd.Series([None] * len(frame), index=frame.index, dtype=object)
    frame = frame.where(frame.notna(), None)  # A key that only some rows have became NaN in the others.
    return pd.DataFrame({name: frame.get(name, nulls) for name in names})


def arrow_of(table: str, rows: Rows, stage: str | None = None) -> pa.Table:
    """Give rows a table's types, with null for NaN, and mark them as a stage's."""
    records = iter(rows.to_dict("records") if isinstance(rows, pd.DataFrame) else rows)
    schema, batches = schemas.tables()[table].schema, []
    while some := list(islice(records, _ROWS_AT_ONCE)):
        _schema_with(table, set().union(*some))
        columns = {name: [row.get(name) for row in some] for name in schema.names}
        if stage is not None:
            columns["stage"] = [stage] * len(some)
        arrays = [pa.array(columns[field.name], field.type, from_pandas=True) for field in schema]
        batches.append(pa.table(arrays, schema=schema))
    return pa.concat_tables(batches) if batches else schema.empty_table()


def _schema_with(table: str, columns: Iterable[str]) -> pa.Schema:
    schema = schemas.tables()[table].schema
    if unknown := set(columns).difference(schema.names):
        raise KeyError(f"table {table} has no columns {sorted(unknown)}")
    return schema


def create(lake: Lake, table: str) -> DeltaTable:
    """Open a table, creating it from its schema file if need be."""
    definition = schemas.tables()[table]
    return lake.delta(table) or DeltaTable.create(
        lake.location(table),
        definition.schema,
        name=table,
        description=definition.description,
        configuration=definition.properties,
        storage_options=lake.storage_options(),
        raise_if_key_not_exists=False,
    )


def _uncommented(data: pa.Table) -> pa.Table:
    """`deltalake` refuses a column whose comment is not the one that the table was created with."""
    return pa.table(data.columns, schema=pa.schema([field.remove_metadata() for field in data.schema]))


def append(lake: Lake, table: str, data: pa.Table) -> None:
    """Add rows in one commit."""
    write_deltalake(create(lake, table), _uncommented(data), mode="append")


def holds(lake: Lake, table: str, data: pa.Table, stage: str | None) -> bool:
    """Tell whether these are already the rows of a table, or of one stage in it, in any order."""
    stored = lake.dataset(table).to_table(filter=None if stage is None else ds.field("stage") == stage)
    if stored.num_rows != data.num_rows:
        return False
    with lake.cursor() as connection:
        return not connection.from_arrow(data).except_(connection.from_arrow(stored)).limit(1).fetchall()


def replace(lake: Lake, table: str, data: pa.Table, stage: str | None) -> None:
    """Replace the rows of a table, or of one stage in it, in one commit."""
    predicate = None if stage is None else f"stage = '{stage}'"
    write_deltalake(create(lake, table), _uncommented(data), mode="overwrite", predicate=predicate)
