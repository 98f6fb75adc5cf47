"""Addresses of voxel cells, which let workers read them straight from the table's files."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.parquet as pq

from radlake import storage
from radlake.imaging.volume import Volume

LARGE_BYTES = 16 << 20


def release(cell_bytes: int) -> None:
    """Moving a cell takes several times its size. Keeping a small cell's buffers speeds up the next."""
    if cell_bytes > LARGE_BYTES:
        pa.default_memory_pool().release_unused()


@contextmanager
def _parquet(file: str) -> Iterator[pq.ParquetFile]:
    system, path = storage.filesystem(file)
    with system.open_input_file(path) as source:
        yield pq.ParquetFile(source)


@dataclass(frozen=True)
class Cell:
    """One row of `volumes`. The address holds while the writer's lock is held."""

    file: str
    row_group: int
    row: int

    def load(self) -> Volume:
        """Read and decode the voxels."""
        data = self._read()
        size, volume = data.size, Volume.decode(data)
        del data
        release(size)
        return volume

    def _read(self) -> pa.Buffer:
        with _parquet(self.file) as parquet:
            cells = parquet.read_row_group(self.row_group, columns=["data"], use_threads=False)
        del parquet
        release(cells.nbytes)
        return cells["data"][self.row].as_buffer()


def cells_in(file: str) -> Iterator[tuple[str, Cell]]:
    """Give the key and address of each row of a data file."""
    with _parquet(file) as parquet:
        keys = iter(parquet.read(columns=["key"])["key"].to_pylist())
        for group in range(parquet.num_row_groups):
            for row in range(parquet.metadata.row_group(group).num_rows):
                yield next(keys), Cell(file, group, row)
