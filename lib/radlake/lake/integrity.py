"""Finds the data files that are missing, cut short or changed."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pyarrow as pa
from pyarrow import fs

from radlake import storage
from radlake.errors import DamageError
from radlake.lake import datafiles

if TYPE_CHECKING:
    from radlake.lake.reader import Lake


@dataclass(frozen=True)
class Damage:
    """A data file that cannot be trusted, or with `file` None a table whose log is lost."""

    table: str
    file: str | None
    cause: str

    def describe(self, lake: Lake) -> str:
        """Name it and say what is wrong."""
        return f"{'/'.join(filter(None, [lake.location(self.table), self.file]))} {self.cause}"


def find_damage(lake: Lake, tables: Iterable[str], *, read: bool) -> Iterator[Damage]:
    """Compare each data file's size with the table's log; with `read`, its content with its checksum too."""
    for table in tables:
        try:
            if lake.delta(table) is None:
                yield Damage(table, None, "is missing, or has lost its log")
                continue
        except DamageError:
            yield Damage(table, None, "has a log that cannot be read")
            continue
        system, folder = storage.filesystem(lake.location(table))
        sizes = {each.base_name: each.size for each in system.get_file_info(fs.FileSelector(folder))}
        for name, size in lake.files(table).items():
            if name not in sizes:
                yield Damage(table, name, "is missing")
            elif sizes[name] != size:
                yield Damage(table, name, f"has {sizes[name]:,} bytes instead of {size:,}")
            elif read and not _is_intact(f"{lake.location(table)}/{name}"):
                yield Damage(table, name, "has changed since it was written")


def require_sound(lake: Lake, tables: Iterable[str], *, read: bool = False) -> None:
    """Stop at the first damaged file.

    Raises:
        DamageError: Naming it.
    """
    for damage in find_damage(lake, tables, read=read):
        raise DamageError(damage.describe(lake)) from None


def _is_intact(file: str) -> bool:
    if (stated := datafiles.stated_checksum(file)) is not None:
        return datafiles.checksum(file) == stated
    try:
        with datafiles.opened(file) as parquet:
            for group in range(parquet.num_row_groups):
                parquet.read_row_group(group).validate(full=True)
    except (DamageError, pa.ArrowException):
        return False
    return True
