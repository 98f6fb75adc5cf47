"""Creates tables and commits the rows that the driver already holds: plans, names and accounts.

These few rows go through `deltalake`, whose commit takes milliseconds where Spark's takes about a
second. Everything that is computed is written by Spark (see `compute`).
"""

from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
from deltalake import DeltaTable, write_deltalake

from radlake.lake import schemas
from radlake.lake.reader import Lake

Row = Mapping[str, Any]
Rows = Iterable[Row] | pd.DataFrame


def frame_of(table: str, rows: Rows) -> pd.DataFrame:
    """Arrange rows in a table's columns; a column that is left out is null."""
    names = schemas.tables()[table].schema.names
    frame = rows if isinstance(rows, pd.DataFrame) else pd.DataFrame(list(rows), dtype=object)
    if unknown := set(frame.columns).difference(names):
        raise KeyError(f"table {table} has no columns {sorted(unknown)}")
    nulls = pd.Series([None] * len(frame), index=frame.index, dtype=object)
    return pd.DataFrame({name: frame[name] if name in frame else nulls for name in names})


def _arrow(table: str, rows: Rows) -> pa.Table:
    schema = schemas.tables()[table].schema
    frame = frame_of(table, rows)
    columns = [
        pa.array(frame[field.name], field.type, from_pandas=True)
        if frame[field.name].notna().any()
        else pa.nulls(len(frame), field.type)
        for field in schema
    ]
    return pa.Table.from_arrays(columns, schema=schema)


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


def append(lake: Lake, table: str, rows: Rows) -> None:
    """Add rows in one commit."""
    data = _arrow(table, rows)
    if data.num_rows:
        write_deltalake(create(lake, table), data, mode="append")


def publish(lake: Lake, table: str, rows: Rows, stage: str | None = None) -> None:
    """Replace a table's rows, or one stage's, in one commit; commit nothing if they are the same."""
    data = _arrow(table, rows)
    if stage is not None:
        place = data.schema.get_field_index("stage")
        data = data.set_column(place, data.schema.field(place), pa.repeat(stage, data.num_rows))
    stored = lake.dataset(table).to_table(filter=None if stage is None else ds.field("stage") == stage)
    if stored.num_rows == data.num_rows:
        with lake.connect(table) as connection:
            if not connection.from_arrow(data).except_(connection.from_arrow(stored)).limit(1).fetchall():
                return
    predicate = None if stage is None else f"stage = '{stage}'"
    write_deltalake(create(lake, table), data, mode="overwrite", predicate=predicate)
