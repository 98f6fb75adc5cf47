"""Addresses of stored volumes, which let a worker read an image straight from its file."""

from __future__ import annotations

from dataclasses import dataclass

import pyarrow as pa

from radlake.imaging.volume import Volume
from radlake.lake.datafiles import opened, release


@dataclass(frozen=True)
class Address:
    """Where one row of `volumes` is. It holds while the writer's lock is held."""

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
        with opened(self.file) as parquet:
            cells = parquet.read_row_group(self.row_group, columns=["data"], use_threads=False)
        del parquet
        release(cells.nbytes)
        return cells["data"][self.row].as_buffer()


def addresses_in(folder: str, name: str) -> pa.Table:
    """Return the rows of `volume_addresses` for one data file of `volumes`."""
    with opened(f"{folder}/{name}") as parquet:
        rows = parquet.read(columns=["key", "person_id"])
        sizes = [parquet.metadata.row_group(group).num_rows for group in range(parquet.num_row_groups)]
    return pa.table(
        {
            "key": rows["key"].cast(pa.string()),
            "person_id": rows["person_id"].cast(pa.string()),
            "file": pa.repeat(name, len(rows)),
            "row_group": pa.array(
                [group for group, size in enumerate(sizes) for _ in range(size)], pa.int32()
            ),
            "row": pa.array([row for size in sizes for row in range(size)], pa.int32()),
        }
    )
