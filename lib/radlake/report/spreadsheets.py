"""Writes CSV in which text cannot become a spreadsheet formula."""

import io
from collections.abc import Iterable
from typing import TYPE_CHECKING, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

if TYPE_CHECKING:
    import pandas as pd

_FORMULA = r"^[\t\r]|^\s*[=+\-@]"
_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"


def _inert(column: pa.Array) -> pa.Array:
    if pa.types.is_nested(column.type) or pa.types.is_binary(column.type):
        column = pa.array(
            [None if value is None else str(value) for value in column.to_pylist()], pa.string()
        )
    if pa.types.is_dictionary(column.type) or pa.types.is_large_string(column.type):
        column = column.cast(pa.string())
    if not pa.types.is_string(column.type) or not len(column):
        return column
    if not (formulas := pc.match_substring_regex(column, _FORMULA)).true_count:
        return column
    risky = pc.and_not(formulas, pc.match_substring_regex(column, _NUMBER))
    return pc.if_else(risky, pc.binary_join_element_wise("'", column, ""), column)


def write_csv(schema: pa.Schema, batches: Iterable[pa.RecordBatch], sink: BinaryIO) -> None:
    """Write UTF-8 CSV, with an apostrophe before any text that a spreadsheet would run."""
    names = _inert(pa.array(schema.names, pa.string())).to_pylist()

    def inert(batch: pa.RecordBatch) -> pa.RecordBatch:
        return pa.record_batch([_inert(column) for column in batch.columns], names=names)

    empty = inert(pa.RecordBatch.from_pylist([], schema))
    with csv.CSVWriter(sink, empty.schema) as writer:
        for batch in batches:
            writer.write_batch(inert(batch))


def csv_bytes(frame: "pd.DataFrame") -> bytes:
    """Return a small table as `write_csv` writes it."""
    table, sink = pa.Table.from_pandas(frame, preserve_index=False), io.BytesIO()
    write_csv(table.schema, table.to_batches(), sink)
    return sink.getvalue()
