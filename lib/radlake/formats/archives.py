"""Zip archives. Members are read into memory by position, so none can be written anywhere."""

import zipfile
import zlib
from typing import IO

from radlake.errors import Refusal
from radlake.formats.isolation import decoding
from radlake.imaging.geometry import MAX_BYTES

MAGIC = b"PK\x03\x04"
MAX_FILE_BYTES = MAX_BYTES + 2**26
"""The most that one file or member may hold: the largest image with a generous header."""
MAX_MEMBERS = 200_000
MAX_EXPANSION = 100
"""An archive may expand to this many times its size, or to `MAX_FILE_BYTES` if that is more."""


class Archive:
    """An open zip file that is within the limits."""

    def __init__(self, stream: IO[bytes], size: int) -> None:
        with decoding("a zip archive"):
            self._zip = zipfile.ZipFile(stream)
        self._members = [member for member in self._zip.infolist() if not member.is_dir()]
        expanded = sum(member.file_size for member in self._members)
        if len(self._members) > MAX_MEMBERS or expanded > max(MAX_EXPANSION * size, MAX_FILE_BYTES):
            raise Refusal(
                f"it expands to {len(self._members):,} files and {expanded >> 20:,} MiB, beyond the limit of "
                f"{MAX_MEMBERS:,} files and {MAX_EXPANSION} times its own size; unpack it or split it"
            )
        plain = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
        if any(member.flag_bits & 1 or member.compress_type not in plain for member in self._members):
            raise Refusal("it is encrypted, or packed with a method other than deflate; unpack it")

    @property
    def names(self) -> list[str]:
        """Each member's path."""
        return [member.filename.replace("\\", "/") for member in self._members]

    def read(self, position: int) -> bytes:
        """Expand one member, to no more than its declared size."""
        member = self._members[position]
        check_file_size(member.file_size)
        with decoding("a zip archive"), self._zip.open(member) as stream:
            return stream.read(member.file_size + 1)


def check_deflated(data: bytes, *, raw: bool = False) -> None:
    """Inflate a stream piece by piece and keep none, to learn that it is whole and within the limit."""
    inflater, size = zlib.decompressobj(-zlib.MAX_WBITS if raw else zlib.MAX_WBITS | 32), 0
    for start in range(0, len(data), 2**14):
        size += len(inflater.decompress(data[start : start + 2**14]))
        check_file_size(size)
        if inflater.eof:
            return
    raise EOFError


def check_file_size(size: int) -> None:
    """Refuse a file that is too large to read into memory."""
    if size > MAX_FILE_BYTES:
        raise Refusal(
            f"it holds {size >> 20:,} MiB and the limit is {MAX_FILE_BYTES >> 20:,}; crop or split it"
        )
