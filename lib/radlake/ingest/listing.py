"""Lists files on a disk or an object store, and reads them back on a worker."""

from __future__ import annotations

import os
import stat
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

from pyarrow import fs

from radlake import storage
from radlake.formats.archives import Archive, check_file_size
from radlake.formats.volumes import DETACHED

PLAIN = -1
"""The member number of a file that is not in an archive."""
UNREADABLE = (
    "it could not be opened, or changed while it was read; check its permissions. The next run tries again"
)
LITTER = ("__MACOSX", "Thumbs.db", "desktop.ini", "lost+found", "@eaDir")


class File(NamedTuple):
    """A file as it was listed.

    Attributes:
        name: Its path within the source, with forward slashes.
        partner: For a detached header, the file that holds its voxels.
    """

    location: str
    name: str
    size: int
    modified_ns: int
    partner: File | None = None

    @property
    def stamp(self) -> str:
        """Text that changes when the file does."""
        return f"{self.name}|{self.size}|{self.modified_ns}|{self.partner.stamp if self.partner else ''}"


class Blob(NamedTuple):
    """Bytes that a job needs: a file or a member of one. `file` is None once it has left the source."""

    digest: str
    file: File | None
    member: int


def look_up(location: str, name: str) -> File | None:
    """Describe a regular file, or return None if there is none."""
    if storage.is_remote(location):
        system, path = storage.filesystem(location)
        about = system.get_file_info(path)
        return File(location, name, about.size, about.mtime_ns) if about.is_file else None
    try:
        found = os.stat(location)  # noqa: PTH116  A Path for each of 100,000 files doubles the time.
    except (FileNotFoundError, NotADirectoryError):
        return None
    return File(location, name, found.st_size, found.st_mtime_ns) if stat.S_ISREG(found.st_mode) else None


def changed_since(folder: str, start_ns: float) -> bool:
    """Tell whether a local folder has gained or lost a file since then. A date in the future says nothing."""
    try:
        return not storage.is_remote(folder) and start_ns < Path(folder).stat().st_mtime_ns <= time.time_ns()
    except OSError:
        return True


def list_files(location: str, skip: str, unreadable: list[str]) -> Iterator[File]:
    """Yield a file, or everything under a folder apart from the folder `skip` and system litter.

    The names of what could not be listed are added to `unreadable`.

    Raises:
        OSError: The location itself is missing or cannot be read.
    """
    if single := look_up(location, location.rpartition("/")[2]):
        yield _with_partner(single)
    else:
        found = _objects(location, skip) if storage.is_remote(location) else _walk(location, skip, unreadable)
        yield from map(_with_partner, found)


def is_litter(name: str) -> bool:
    """Recognise the bookkeeping of an operating system or a version control tool."""
    return name in LITTER or name.startswith(("._", ".DS_Store", ".git", ".Trash", ".snapshot"))


def _objects(location: str, skip: str) -> Iterator[File]:
    system, root = storage.filesystem(location)
    for about in system.get_file_info(fs.FileSelector(root, recursive=True)):
        name = about.path[len(root) + 1 :]
        file = File(f"{location}/{name}", name, about.size, about.mtime_ns)
        if (
            about.is_file
            and not file.location.startswith(skip + "/")
            and not any(map(is_litter, name.split("/")))
        ):
            yield file


def _walk(root: str, skip: str, unreadable: list[str]) -> Iterator[File]:
    skipped = os.path.realpath(skip)
    folders: list[tuple[str, tuple[str, ...]]] = [("", (os.path.realpath(root),))]
    while folders:
        prefix, (*above, real) = folders.pop()
        if real in above or real == skipped:
            continue
        below = []
        for entry in _entries(root, prefix, unreadable):
            try:
                if entry.is_dir():
                    target = os.path.realpath(entry.path) if entry.is_symlink() else f"{real}/{entry.name}"
                    below.append((f"{prefix}{entry.name}/", (*above, real, target)))
                elif entry.is_file():
                    about = entry.stat()
                    yield File(entry.path, prefix + entry.name, about.st_size, about.st_mtime_ns)
                elif entry.is_symlink():  # Its target is missing, as in a DataLad set that was not fetched.
                    unreadable.append(prefix + entry.name)
            except FileNotFoundError:
                continue  # It was renamed or removed a moment ago.
            except OSError:
                unreadable.append(prefix + entry.name)
        folders += sorted(below, reverse=True)


def _entries(root: str, prefix: str, unreadable: list[str]) -> Iterator[os.DirEntry[str]]:
    try:
        with os.scandir(f"{root}/{prefix}") as entries:
            yield from (entry for entry in entries if not is_litter(entry.name))
    except OSError:
        if not prefix:
            raise
        unreadable.append(prefix)


def _with_partner(file: File) -> File:
    stem, dot, suffix = file.name.rpartition(".")
    for other in DETACHED.get(dot + suffix.lower(), ()):
        if partner := look_up(file.location.rpartition(".")[0] + other, stem + other):
            return file._replace(partner=partner)
    return file


@contextmanager
def stream_of(file: File) -> Iterator[IO[bytes]]:
    """Open a listed file.

    Raises:
        OSError: It cannot be read, or is no longer what was listed. Either may pass, so neither is stored.
    """
    with _opened(file.location) as stream:
        yield stream
    if look_up(file.location, file.name) != file._replace(partner=None):
        raise InterruptedError("the file changed while it was being read")


def _opened(location: str) -> IO[bytes]:
    if not storage.is_remote(location):
        return open(location, "rb")  # noqa: PTH123  Arrow cannot open a name that is not UTF-8.
    system, path = storage.filesystem(location)
    stream: IO[bytes] = system.open_input_file(path)
    return stream


def read_file(file: File) -> bytes:
    """Read the whole of a listed file."""
    check_file_size(file.size)
    with stream_of(file) as stream:
        return stream.read()


@contextmanager
def on_disk(name: str, data: bytes, partner: File | None = None) -> Iterator[Path]:
    """Put bytes in a private folder under a plain name with the same suffix, for readers that need a path."""
    with tempfile.TemporaryDirectory(prefix="radlake-") as folder:
        if partner:
            Path(folder, PurePosixPath(partner.name).name).write_bytes(read_file(partner))
        suffix = "".join(PurePosixPath(name.lower()).suffixes[-2:])
        path = Path(folder, PurePosixPath(name).name if partner else f"file{suffix}")
        path.write_bytes(data)
        yield path


class Opener(ExitStack):
    """Reads blobs, opening each archive once."""

    def __init__(self) -> None:
        super().__init__()
        self._archives: dict[File, Archive] = {}

    def read(self, blob: Blob) -> bytes:
        """Return a blob's bytes."""
        assert blob.file
        return read_file(blob.file) if blob.member == PLAIN else self._archive(blob.file).read(blob.member)

    @contextmanager
    def path(self, blob: Blob) -> Iterator[Path]:
        """Give a local path that holds a blob."""
        file = blob.file
        assert file
        if blob.member == PLAIN and not file.partner and not storage.is_remote(file.location):
            with stream_of(file):
                yield Path(file.location)
        else:
            name = file.name if blob.member == PLAIN else self._archive(file).names[blob.member]
            with on_disk(name, self.read(blob), file.partner) as path:
                yield path

    def _archive(self, file: File) -> Archive:
        if file not in self._archives:
            if look_up(file.location, file.name) != file:
                raise InterruptedError("the archive changed after it was listed")
            self._archives[file] = Archive(self.enter_context(stream_of(file)), file.size)
        return self._archives[file]
