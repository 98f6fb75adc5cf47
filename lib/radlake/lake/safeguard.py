"""Keeps a second copy of what cannot be computed again: freezes, enrolments and the list of forgotten people.

The copy is a small lake of its own inside the lake. Its `fits` holds the frozen rows only, and names nobody.
"""

from collections.abc import Collection

from radlake.lake import upkeep, writer
from radlake.lake.reader import Lake, among
from radlake.lake.record import COPY_FOLDER

LISTS = ("forgotten", "withdrawn_results", "frozen_fits")
"""The tables that are copied whole."""


def copy_of(lake: Lake) -> Lake:
    """Open a lake's second copy."""
    return Lake(f"{lake.uri}/{COPY_FOLDER}")


def mirror(lake: Lake) -> None:
    """Bring the second copy up to date, leaving nothing in it that the lake no longer holds."""
    copy = copy_of(lake)
    pinned = lake.select("fits", lake.arrow("SELECT key FROM frozen_fits")["key"], ["key"])["key"]
    held = copy.dataset("fits").to_table(["key"])["key"]
    if new := set(pinned.to_pylist()).difference(held.to_pylist()):
        rows = lake.select("fits", new, ["key", "estimates", "details", "person_id"])
        writer.store(copy, "fits", [writer.arrow_of("fits", rows)])
    if upkeep.delete_rows(copy, "fits", "key", set(held.to_pylist()).difference(pinned.to_pylist())):
        upkeep.vacuum(copy, "fits", keep_hours=0)
    for table in LISTS:
        fresh, stale = writer.changes(copy, table, lake.dataset(table).to_table(), stage=None, people=None)
        if len(fresh) or stale:
            writer.replace(copy, table, fresh, stale)


def restore(lake: Lake, tables: Collection[str]) -> None:
    """Put back, from the second copy, the rows that these tables have lost."""
    copy = copy_of(lake)
    for table in (table for table in LISTS if table in tables):
        rows = lake.arrow(f"FROM copied EXCEPT FROM {table}", copied=copy.dataset(table))
        writer.store(lake, table, [writer.arrow_of(table, rows)])
    if "fits" in tables:
        kept = lake.dataset("fits").to_table(["key"])["key"]
        writer.store(lake, "fits", [copy.dataset("fits").to_table(filter=~among("key", kept))])
