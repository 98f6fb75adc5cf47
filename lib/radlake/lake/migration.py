"""Brings a lake of format 1 to the current format, from its own tables alone.

Each step is one commit that is skipped once it is done, so a killed migration is finished by the next run,
and the lake reads the same throughout. No voxel or feature file is rewritten.
"""

from deltalake import Schema
from deltalake.transaction import create_table_with_add_actions

from radlake import storage
from radlake.lake import datafiles, schemas, writer
from radlake.lake.reader import UNMARKED, Lake


def migrate(lake: Lake) -> None:
    """Migrate whatever is still in format 1. The caller holds the lock."""
    # A table that is replaced under its own name goes last, since the others' queries may read it.
    for name in sorted(
        schemas.upgrades(), key=lambda name: name in schemas.sources(schemas.upgrades()[name])
    ):
        if lake.awaits_upgrade(name):
            _replace(lake, name)
    system, folder = storage.filesystem(f"{lake.uri}/tables")
    for name in lake.stored_tables():
        if name in schemas.tables() and lake.format_of(name) in (UNMARKED, 1):
            properties = schemas.tables()[name].properties
            writer.create(lake, name).alter.set_table_properties(properties, raise_if_not_exists=False)
        elif name not in schemas.tables():
            # The log goes in one move, so that a kill never leaves half a table to be read.
            if storage.exists(f"{lake.location(name)}/_delta_log") and not storage.is_remote(lake.uri):
                system.move(f"{folder}/{name}/_delta_log", f"{folder}/{name}/_retired_log")
            system.delete_dir(f"{folder}/{name}")
    lake.reopen()


def _replace(lake: Lake, name: str) -> None:
    definition, rows = schemas.tables()[name], lake.dataset(name).to_table()
    system, path = storage.filesystem(lake.location(name))
    system.create_dir(path)
    files = datafiles.write(lake.location(name), name, [rows], most_bytes=writer.APPENDED_FILE_BYTES)
    lake.reopen()
    create_table_with_add_actions(
        lake.location(name),
        Schema.from_arrow(definition.schema),
        writer.additions(files),
        mode="overwrite",
        name=name,
        description=definition.description,
        # This call takes Delta's own properties only.
        configuration={
            key: value for key, value in definition.properties.items() if key.startswith("delta.")
        },
        storage_options=lake.storage_options(),
    )
