"""Looks up small columns of stored rows by key, on the driver."""

from collections.abc import Collection, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.dataset as ds

from radlake.lake.reader import Lake


def fetch(lake: Lake, table: str, keys: Collection[str], columns: Sequence[str]) -> dict[str, dict[str, Any]]:
    """Return these columns for each of the keys that the table holds."""
    if not keys:
        return {}
    wanted = ds.field("key").isin(pa.array(list(keys), pa.string()))
    return {
        row.pop("key"): row for row in lake.dataset(table).to_table(["key", *columns], wanted).to_pylist()
    }
