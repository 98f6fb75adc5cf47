"""Data files that workers write themselves, and that the driver then commits to a Delta table.

Voxels and vectors thus never pass through the JVM. Only the files of tasks that finished are committed; a
failed attempt's file belongs to no version, and vacuuming removes it.
"""

import json
import time
import uuid
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
from deltalake.transaction import AddAction

from radlake import storage
from radlake.errors import RadlakeError
from radlake.lake import schemas, writer
from radlake.lake.cells import release
from radlake.lake.reader import Lake

ROW_GROUP_BYTES = 16 << 20
"""Unless the table sets `parquet.block.size`."""


class Part(NamedTuple):
    """A Parquet file in a table's folder."""

    name: str
    n_bytes: int
    n_rows: int


PART_COLUMNS = "name STRING, n_bytes BIGINT, n_rows BIGINT"


def write(folder: str, table: str, pieces: Iterable[pa.Table]) -> list[Part]:
    """Write rows to one new file as they come; to none if there are none."""
    definition = schemas.tables()[table]
    block_bytes = int(definition.properties.get("parquet.block.size", ROW_GROUP_BYTES))
    blocks = _blocks(pieces, block_bytes)
    if (block := next(blocks, None)) is None:
        return []
    name, n_rows = f"part-{uuid.uuid4()}.parquet", 0
    system, path = storage.filesystem(f"{folder}/{name}")
    # A binary cell is compressed already.
    codecs = {column: "none" if column == "data" else "zstd" for column in _leaves(definition.schema)}
    options = {"compression": codecs, "use_dictionary": False, "write_statistics": False}
    try:
        with system.open_output_stream(path, compression=None) as sink:
            with pq.ParquetWriter(sink, definition.schema, store_schema=False, **options) as parquet:
                while block is not None:
                    size, n_rows = block.nbytes, n_rows + len(block)
                    parquet.write_table(block, max(1, len(block) * block_bytes // size))
                    del block
                    release(size)
                    block = next(blocks, None)
            return [Part(name, sink.tell(), n_rows)]
    except OSError as error:
        raise RadlakeError(
            f"A worker could not fill {folder}: {error}. Check that the disk has room, and that every "
            "worker can read and write the lake."
        ) from None


def _leaves(schema: pa.Schema) -> list[str]:
    """Name the columns as Parquet does."""
    return [f"{each.name}.list.element" if pa.types.is_list(each.type) else each.name for each in schema]


def _blocks(pieces: Iterable[pa.Table], least_bytes: int) -> Iterator[pa.Table]:
    """Join small pieces, and keep no hold on a block once it is given."""
    held: list[pa.Table] = []
    size = 0
    for piece in filter(len, pieces):
        held.append(piece)
        size += piece.nbytes
        del piece
        if size >= least_bytes:
            size = 0
            yield _emptied(held)
    if held:
        yield _emptied(held)


def _emptied(held: list[pa.Table]) -> pa.Table:
    joined = pa.concat_tables(held)
    held.clear()
    return joined


def commit(lake: Lake, table: str, parts: Iterable[Part]) -> None:
    """Add files to a table in one commit."""
    now = int(time.time() * 1000)
    actions = [
        AddAction(part.name, part.n_bytes, {}, now, True, json.dumps({"numRecords": part.n_rows}))
        for part in parts
    ]
    if actions:
        delta = writer.create(lake, table)
        delta.create_write_transaction(list(actions), "append", delta.schema())
