"""Files on a local disk or an object store, addressed by path or URI."""

from importlib import import_module
from pathlib import Path

from pyarrow import fs

from radlake.errors import RadlakeError, StudyError
from radlake.storage.object_store import ObjectStore

_STORES = {"s3": "S3", "s3a": "S3", "abfss": "Azure"}
"""The class for each scheme. Its module, and the extra that installs its client, have its name."""


def is_remote(location: str) -> bool:
    """Tell a URI from a local path."""
    return "://" in location


def store_of(location: str) -> ObjectStore | None:
    """Return the object store that holds a location; None for a local path."""
    if not is_remote(location):
        return None
    if (name := _STORES.get(scheme := location.partition("://")[0])) is None:
        raise StudyError(f"{location}: '{scheme}://' is not supported; use a path, s3:// or abfss://.")
    try:
        module = import_module(f"radlake.storage.{name.lower()}")
    except ModuleNotFoundError as error:
        raise RadlakeError(f"{location} needs radlake's `{name.lower()}` extra ({error}).") from None
    store: ObjectStore = getattr(module, name)(location)
    return store


def filesystem(location: str) -> tuple[fs.FileSystem, str]:
    """Return the file system that holds a location, and the location's path within it."""
    return store.filesystem() if (store := store_of(location)) else (fs.LocalFileSystem(), location)


def exists(location: str) -> bool:
    """Tell whether a file or folder is there."""
    system, path = filesystem(location)
    return bool(system.get_file_info(path).type != fs.FileType.NotFound)


def read_bytes(location: str) -> bytes:
    """Read a whole file as it is stored."""
    system, path = filesystem(location)
    with system.open_input_file(path) as file:
        data: bytes = file.read()
    return data


def rename(location: str, new: str) -> None:
    """Rename a file. An object store copies it, so for a moment both names may be there."""
    (system, path), (_, target) = filesystem(location), filesystem(new)
    if store := store_of(location):
        system.copy_file(path, target)
        store.delete()
    else:
        system.move(path, target)


def encoding_of(data: bytes) -> str | None:
    """Name the first of UTF-16 with its mark, UTF-8 and Windows-1252 that decodes the bytes, if any does.

    The library is given no sample to judge the letters by. A sheet's few words are too little for that: it
    would take the UTF-8 of "≥3" for Windows-1252, and the Windows-1252 of "Genève" for another code page.
    """
    from charset_normalizer import from_bytes

    known = ["utf_16", "utf_8", "cp1252"]
    match = from_bytes(data, cp_isolation=known, steps=1, chunk_size=0, preemptive_behaviour=False).best()
    return match.encoding if match else None


def write_bytes(location: str, data: bytes) -> None:
    """Write a whole file, so that a reader sees the old content or the new and never a part."""
    if is_remote(location):
        system, path = filesystem(location)
        with system.open_output_stream(path, compression=None) as file:
            file.write(data)
        return
    partial = Path(location + ".partial")
    partial.parent.mkdir(parents=True, exist_ok=True)
    partial.write_bytes(data)
    partial.replace(location)
