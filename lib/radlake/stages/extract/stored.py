"""Looks up small columns of stored rows by key, on the driver."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

from radlake.lake.reader import Lake

_ROWS_AT_ONCE = 1024


def fetch(
    lake: Lake, table: str, keys: Collection[str], columns: Sequence[str]
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield each of the keys that the table holds, with these columns."""
    for batch in lake.select(table, keys, ["key", *columns]).to_batches(_ROWS_AT_ONCE) if keys else ():
        yield from ((row.pop("key"), row) for row in batch.to_pylist())
