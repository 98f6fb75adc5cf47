"""Finds out within seconds, and without leaving a trace, whether a location can be used."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from radlake import storage
from radlake.errors import RadlakeError
from radlake.storage.object_store import ObjectStore, TaggedObject

_PROBE = "radlake.probe"
_TIMEOUT_SECONDS = 10
_WRONG_TAG = '"0x8D0000000000000"'


def require_readable(location: str) -> None:
    """Refuse a source whose object store cannot be reached, signed in to or listed."""
    if store := storage.store_of(f"{location}/{_PROBE}"):
        with _probing(location, store) as probe:
            probe.list_folder()


def require_writable(lake: str) -> None:
    """Refuse a lake that cannot be written, or whose store would let two writers in at once."""
    if (store := storage.store_of(f"{lake}/{_PROBE}")) is None:
        folder = next(each for each in (Path(lake), *Path(lake).parents) if os.path.lexists(each))
        if not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
            cause = "is read-only" if folder.is_dir() else "is not a folder"
            raise RadlakeError(f"Cannot write to {lake}: {folder} {cause}. Choose another with --lake.")
        return
    with _probing(lake, store) as probe:
        probe.list_folder()
        # A store checks the right to write before the condition, and a sound one then writes nothing.
        if probe.write(b"", _WRONG_TAG):
            store.delete()
            raise RadlakeError(
                f"Cannot use {lake}: its store ignores conditional writes, which the writer's lock and "
                "Delta's commits need. Upgrade the store, or keep the lake on a disk."
            )


@contextmanager
def _probing(location: str, store: ObjectStore) -> Iterator[TaggedObject]:
    try:
        yield store.tagged(_TIMEOUT_SECONDS)
    except OSError as error:
        raise RadlakeError(f"Cannot use {location}: {str(error).rstrip('.')}. {store.remedy}") from None
