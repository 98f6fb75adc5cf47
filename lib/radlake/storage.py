"""Files on a local disk or an object store, addressed by path or URI."""

import os
from functools import cache
from pathlib import Path

from pyarrow import fs

from radlake.errors import StudyError

S3_SCHEMES = ("s3", "s3a")


def is_remote(location: str) -> bool:
    """Tell a URI from a local path."""
    return "://" in location


def s3_endpoint() -> str | None:
    """The address of an S3-compatible store, from the usual variables; None for Amazon's own."""
    return os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")


def s3_region() -> str:
    """The store's region, from the usual variables."""
    return os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION") or "us-east-1"


@cache
def _s3(endpoint: str | None, region: str) -> fs.FileSystem:
    return fs.S3FileSystem(endpoint_override=endpoint, region=region)


def filesystem(location: str) -> tuple[fs.FileSystem, str]:
    """Return the file system that holds a location, and the location's path within it."""
    if not is_remote(location):
        return fs.LocalFileSystem(), location
    scheme, path = location.split("://", 1)
    if scheme not in S3_SCHEMES:
        raise StudyError(f"{location}: '{scheme}://' is not supported; use a path or an s3:// address.")
    return _s3(s3_endpoint(), s3_region()), path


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
