"""The Parquet files behind every table. Workers and the driver write them alike; the driver commits them.

A file's name holds its checksum, and each of its pages has one too, which every read checks. A file that was
never committed belongs to no version of its table, and vacuuming removes it.
"""

from __future__ import annotations

import errno
import re
import uuid
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from radlake import storage
from radlake.errors import DamageError, RadlakeError
from radlake.lake import schemas

ROW_GROUP_BYTES = 4 << 20
"""Unless the table sets `parquet.block.size`."""
LARGE_BYTES = 16 << 20

_OUTAGE = re.compile(r"(AWS|Azure) Error")
_CHECKSUM = re.compile(r"\.crc32-([0-9a-f]{8})\.parquet$")


class DataFile(NamedTuple):
    """A Parquet file in a table's folder."""

    name: str
    n_bytes: int
    n_rows: int


def release(n_bytes: int) -> None:
    """Moving a large image takes several times its size. Keeping a small one's buffers speeds up the next."""
    if n_bytes > LARGE_BYTES:
        pa.default_memory_pool().release_unused()


@contextmanager
def opened(file: str) -> Iterator[pq.ParquetFile]:
    """Open a data file for reading.

    Raises:
        DamageError: If it, or a page that is read from it, is damaged.
    """
    system, path = storage.filesystem(file)
    try:
        with system.open_input_file(path) as source:
            yield pq.ParquetFile(source, page_checksum_verification=True)
    except (OSError, pa.ArrowInvalid) as error:
        # Arrow reports a wrong checksum as an OSError without a number.
        if getattr(error, "errno", None) not in (None, errno.ENOENT) or _OUTAGE.search(str(error)):
            raise
        raise DamageError(f"{file} cannot be read") from error


def stated_checksum(name: str) -> int | None:
    """Read the CRC-32 from a file's name; None for a file that format 1 or another program wrote."""
    return int(found[1], 16) if (found := _CHECKSUM.search(name)) else None


def checksum(file: str) -> int:
    """Compute a file's CRC-32."""
    system, path = storage.filesystem(file)
    total = 0
    with system.open_input_stream(path, compression=None) as source:
        while chunk := source.read_buffer(LARGE_BYTES):
            total = zlib.crc32(chunk, total)
    return total


def write(folder: str, table: str, pieces: Iterable[pa.Table], *, most_bytes: int) -> list[DataFile]:
    """Write rows as they come, starting another file whenever one has passed `most_bytes`."""
    files, writer = [], FileWriter(folder, table)
    for piece in pieces:
        writer.add(piece)
        if writer.n_bytes >= most_bytes:
            files += writer.close()
            writer = FileWriter(folder, table)
    return files + writer.close()


class FileWriter:
    """Fills one new file of a table. It makes none unless it is given rows."""

    def __init__(self, folder: str, table: str) -> None:
        definition = schemas.tables()[table]
        self._folder, self._schema = folder, definition.schema
        self._block_bytes = int(definition.properties.get("parquet.block.size", ROW_GROUP_BYTES))
        self._held: list[pa.Table] = []
        self._held_bytes = self._n_rows = 0
        self._stem = f"part-{uuid.uuid4().hex}"
        self._open: tuple[_Summed, pq.ParquetWriter] | None = None

    @property
    def n_bytes(self) -> int:
        """How much has been written so far."""
        return self._open[0].n_bytes if self._open else 0

    def add(self, piece: pa.Table) -> None:
        """Take rows that have the table's schema."""
        if len(piece):
            self._held.append(piece)
            self._held_bytes += piece.nbytes
        del piece
        if self._held_bytes >= self._block_bytes:
            self._flush()

    def close(self) -> list[DataFile]:
        """Finish the file, and name it after its checksum."""
        self._flush()
        if self._open is None:
            return []
        sink, parquet = self._open
        with self._explaining():
            parquet.close()
            sink.stream.close()
            ending = f".crc32-{sink.checksum:08x}.parquet"
            storage.rename(f"{self._folder}/{self._stem}", f"{self._folder}/{self._stem}{ending}")
        return [DataFile(self._stem + ending, sink.n_bytes, self._n_rows)]

    def _flush(self) -> None:
        if not self._held:
            return
        block, size = pa.concat_tables(self._held), max(self._held_bytes, 1)
        self._held, self._held_bytes = [], 0
        self._n_rows += len(block)
        with self._explaining():
            self._open = self._open or self._start()
            self._open[1].write_table(block, max(1, len(block) * self._block_bytes // size))
        del block
        release(size)

    def _start(self) -> tuple[_Summed, pq.ParquetWriter]:
        system, path = storage.filesystem(f"{self._folder}/{self._stem}")
        sink = _Summed(system.open_output_stream(path, compression=None))
        kinds = dict(map(_leaf, self._schema))
        return sink, pq.ParquetWriter(
            sink,
            self._schema,
            store_schema=False,
            # Voxels are compressed already.
            compression={name: "none" if kind == pa.binary() else "zstd" for name, kind in kinds.items()},
            use_dictionary=[name for name, kind in kinds.items() if kind == pa.string() and name != "key"],
            write_statistics=False,
            write_page_checksum=True,
        )

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise RadlakeError(
                f"Could not write to {self._folder}: {error.strerror or error}. Check that the disk has "
                "room, and that every worker can read and write the lake; then run again."
            ) from None


def _leaf(field: pa.Field) -> tuple[str, pa.DataType]:
    """Name a column as Parquet does, with the type of its values."""
    if pa.types.is_list(field.type):
        return f"{field.name}.list.element", field.type.value_type
    return field.name, field.type


class _Summed:
    """An output stream that keeps the checksum of what passes through it."""

    closed = False

    def __init__(self, stream: pa.NativeFile) -> None:
        self.stream, self.checksum, self.n_bytes = stream, 0, 0

    def write(self, data: bytes) -> None:
        self.checksum = zlib.crc32(data, self.checksum)
        self.n_bytes += self.stream.write(data)
