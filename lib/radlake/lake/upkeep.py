"""Rewrites tables in place: deleting rows, compacting files and dropping history.

Files pass through the driver a row group at a time, so none of this needs Spark or much memory.
"""

from collections.abc import Callable, Iterator, Sequence

import pyarrow as pa
from pyarrow import fs

from radlake import storage
from radlake.lake import datafiles, schemas, writer
from radlake.lake.reader import Lake, Values, among

SMALL_FILE_BYTES = 16 << 20
BYTES_PER_COMMIT = 1 << 30


def rewrite(lake: Lake, table: str, files: Sequence[str], change: Callable[[pa.Table], pa.Table]) -> None:
    """Replace some files in one commit, passing their rows through a function."""
    writer.store(
        lake,
        table,
        (change(rows) for file in files for rows in row_groups(lake, table, file)),
        replacing=files,
    )


def row_groups(lake: Lake, table: str, file: str) -> Iterator[pa.Table]:
    """Read one file of a table, a part at a time."""
    (fragment,) = (dataset := lake.dataset(table, [file])).get_fragments()
    for group in fragment.split_by_row_group():
        yield group.to_table(schema=dataset.schema)


def delete_rows(lake: Lake, table: str, column: str, values: Values) -> int:
    """Delete the rows with one of these values in a column, in one commit; return their number."""
    found = lake.select(table, values, [column, "__filename"], by=column)
    by_file = found.group_by("__filename").aggregate([(column, "distinct")])
    files = by_file["__filename"].to_pylist()
    kept = (
        rows.filter(~among(column, unwanted.values))
        for file, unwanted in zip(files, by_file[f"{column}_distinct"], strict=True)
        for rows in row_groups(lake, table, file)
    )
    if files:
        writer.store(lake, table, kept, replacing=files)
    return len(found)


def compact(lake: Lake, table: str) -> bool:
    """Merge a table's small files, and rewrite any that have no checksum; tell whether there were any."""
    sizes = lake.files(table)
    limit = SMALL_FILE_BYTES if schemas.tables()[table].append_only else SMALL_FILE_BYTES // 64
    small = [name for name, size in sizes.items() if size < limit]
    unchecked = [name for name in sizes if datafiles.stated_checksum(name) is None]
    batches: dict[int, list[str]] = {}
    total = 0
    for name in dict.fromkeys([*(small if len(small) > 2 else []), *unchecked]):
        batches.setdefault(total // BYTES_PER_COMMIT, []).append(name)
        total += sizes[name]
    for batch in batches.values():
        rewrite(lake, table, batch, lambda rows: rows)
    return bool(batches)


def vacuum(lake: Lake, table: str, *, keep_hours: int) -> int:
    """Remove the files that left a table longer ago than this, and what killed runs left; count them."""
    delta = lake.delta(table)
    removed = (
        delta.vacuum(keep_hours, dry_run=False, enforce_retention_duration=False, full=True) if delta else []
    )
    system, folder = storage.filesystem(lake.location(table))
    # Delta passes over hidden and staging files, which may hold rows too.
    strays = [
        each.path
        for each in system.get_file_info(fs.FileSelector(folder, allow_not_found=True, recursive=True))
        if each.is_file and not _is_deltas(each.path.removeprefix(f"{folder}/"), live=delta is not None)
    ]
    for path in strays:
        system.delete_file(path)
    return len(removed) + len(strays)


def _is_deltas(name: str, *, live: bool) -> bool:
    """Tell whether a file is part of the log, or a data file that vacuuming knows."""
    if name.startswith("_delta_log/"):
        return "#" not in name
    return live and name.endswith(".parquet") and not name.startswith(("_", "."))
