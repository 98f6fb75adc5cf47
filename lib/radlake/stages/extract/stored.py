"""Looks up small columns of stored rows by key, on the driver."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.dataset as ds

from radlake.lake.reader import Lake

_ROWS_AT_ONCE = 1024


def select(lake: Lake, table: str, keys: Collection[str], columns: Sequence[str]) -> pa.Table:
    """Return the key and these columns of the rows that the table holds."""
    wanted = ds.field("key").isin(pa.array(list(keys), pa.string()))
    return lake.dataset(table).to_table(["key", *columns], wanted)


def fetch(
    lake: Lake, table: str, keys: Collection[str], columns: Sequence[str]
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield each of the keys that the table holds, with these columns."""
    for batch in select(lake, table, keys, columns).to_batches(_ROWS_AT_ONCE) if keys else ():
        yield from ((row.pop("key"), row) for row in batch.to_pylist())
