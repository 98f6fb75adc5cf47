"""Takes damaged files out of a lake, so that the next stages compute or ingest again what they held.

`radlake maintain` checks every data file against its checksum, merges small files, drops superseded feature
vectors that no result read, and removes files that left a table over an hour ago (`--keep-hours`). Old Delta
versions then no longer open, but every result stays reproducible: `result_subjects` lists the vectors that it
read, and those are kept. Superseded images and masks are kept too.

A command that meets a missing, truncated or changed file stops and names it. `maintain` then repairs the
lake:

- **Features, maps, fits that are not frozen, results.** Computes them again.
- **Scans, masks, clinical values.** Ingests them again. Files that have left the source must be delivered
  again.
- **A freeze, an enrolment, the list of forgotten people, `study.json`.** Restores them from the second copy
  in `copy/`. If that is lost too, it stops and asks for the backup.

Files that release 0.2.0 wrote get their checksums from the first `maintain`.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

import pyarrow as pa
from pyarrow import fs

from radlake import storage
from radlake.errors import DamageError, RadlakeError
from radlake.lake import datafiles, safeguard, writer
from radlake.lake.datafiles import DataFile
from radlake.lake.integrity import Damage, find_damage, require_sound
from radlake.lake.reader import Lake
from radlake.lake.record import STAGE_SECTIONS, Record
from radlake.models import rows
from radlake.study.study import Study


def check(lake: Lake, record: Record) -> None:
    """Stop at a table that is gone, or a data file that is missing or cut short."""
    for each, tables in _expected(lake, record).items():
        require_sound(each, [name for name in tables if name not in record.restoring or each.has_log(name)])


def repair(study: Study, lake: Lake, record: Record, say: Callable[[str], None]) -> None:
    """Read every data file, and take out those that are damaged.

    Raises:
        RadlakeError: If something is lost that cannot be computed again, and its second copy too.
    """
    found = {
        each: list(find_damage(each, tables, read=True)) for each, tables in _expected(lake, record).items()
    }
    for each, damages in found.items():
        for damage in damages:
            say(f"Damaged: {damage.describe(each)}.")
    if found[lake]:
        (copy,) = found.keys() - {lake}
        _require_a_copy(lake, copy, found[lake], found[copy])
        ran = [stage for stage in STAGE_SECTIONS if stage in record.stages or stage in record.stamps]
        record.interrupted, record.stages, record.repairs = ran, {}, record.repairs + 1
        record.restoring = sorted({*record.restoring, *(each.table for each in found[lake])})
        record.write(study)
    for each, damages in found.items():
        _take_out(each, damages)


def finish(lake: Lake, record: Record) -> None:
    """Put back from the second copy what a repair took out. The stages do the rest."""
    safeguard.restore(lake, record.restoring)
    # A result is stored whole or not at all, so the loss of any part has every result computed again.
    if not set(record.restoring).isdisjoint(rows.TABLES):
        writer.commit(lake, rows.StatusRow.table, remove=lake.files(rows.StatusRow.table))
    record.restoring, record.tables = [], tables_of(lake)


def tables_of(lake: Lake) -> list[str]:
    """Name the tables that have a log with a commit in it."""
    return [name for name in lake.stored_tables() if lake.has_log(name)]


def _expected(lake: Lake, record: Record) -> dict[Lake, list[str]]:
    """List the tables that the lake and its second copy should have. A copy that is gone is made again."""
    copy = safeguard.copy_of(lake)
    copied = tables_of(copy)
    return {lake: sorted({*record.tables, *tables_of(lake), *copied}), copy: copied}


def _require_a_copy(lake: Lake, copy: Lake, found: Sequence[Damage], of_copy: Sequence[Damage]) -> None:
    lost, unusable = {each.table for each in found}, {each.table for each in of_copy}
    irreplaceable = lost.intersection(safeguard.LISTS)
    if "fits" in lost and (irreplaceable or _held_a_frozen_fit(lake, found)):
        irreplaceable.add("fits")
    for table in sorted(irreplaceable):
        if table in unusable or copy.delta(table) is None:
            raise RadlakeError(
                f"{lake.location(table)} is damaged, and has no sound second copy. It holds a freeze, an "
                "enrolment or the list of forgotten people, which cannot be computed again: restore the lake "
                "from its backup."
            )


def _held_a_frozen_fit(lake: Lake, found: Sequence[Damage]) -> bool:
    if any(each.table == "fits" and each.file is None for each in found):
        return bool(lake.rows("FROM frozen_fits"))
    sound = lake.files("fits").keys() - {each.file for each in found}
    query = "SELECT 1 FROM frozen_fits ANTI JOIN sound USING (key)"
    return bool(lake.rows(query, sound=lake.dataset("fits", sound)))


def _take_out(lake: Lake, found: Sequence[Damage]) -> None:
    for each in found:
        system, folder = storage.filesystem(lake.location(each.table))
        if each.file is None:
            _start_again(lake, each.table)
            continue
        if each.table == "volumes":
            writer.store(lake, each.table, _readable(lake, each.file), replacing=[each.file])
        else:
            writer.commit(lake, each.table, remove=[each.file])
        with suppress(FileNotFoundError):
            system.delete_file(f"{folder}/{each.file}")
    lake.reopen()


def _start_again(lake: Lake, table: str) -> None:
    """Empty a table whose log is lost. Volumes are kept: their keys are hashes of their content."""
    system, folder = storage.filesystem(lake.location(table))
    with suppress(FileNotFoundError):
        system.delete_dir(f"{folder}/_delta_log" if table == "volumes" else folder)
    lake.reopen()
    listed = system.get_file_info(fs.FileSelector(folder, allow_not_found=True))
    for each in (each for each in listed if each.extension == "parquet"):
        with suppress(DamageError), datafiles.opened(f"{lake.location(table)}/{each.base_name}") as parquet:
            writer.commit(lake, table, add=[DataFile(each.base_name, each.size, parquet.metadata.num_rows)])


def _readable(lake: Lake, name: str) -> Iterator[pa.Table]:
    """Save the volumes of a damaged file whose own checksums hold, since their sources may be gone."""
    if datafiles.stated_checksum(name) is None:
        return
    with suppress(DamageError), datafiles.opened(f"{lake.location('volumes')}/{name}") as parquet:
        for group in range(parquet.num_row_groups):
            with suppress(OSError, pa.ArrowException, KeyError):
                saved = writer.arrow_of("volumes", parquet.read_row_group(group))
                yield saved.filter(saved["data"].is_valid())
