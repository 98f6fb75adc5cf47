"""The writer's lock: one run at a time, and a killed run's lock frees itself."""

from __future__ import annotations

import os
import sys
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from radlake import storage
from radlake.errors import RadlakeError
from radlake.storage.object_store import ObjectStore

LOCK_FILE = "writer.lock"
LEASE_SECONDS = 30.0
"""A lease on an object store that has not been renewed for this long may be taken over."""
COMMITTING_BY_RENAME: set[Path] = set()
"""The locked lakes on mounts without hard links, as SMB and FUSE often are.

Delta commits by a hard link, which fails if another writer came first. Under the lock a rename is as safe.
"""


def writer_lock(lake: str, on_wait: Callable[[], None]) -> AbstractContextManager[None]:
    """Hold a lake's lock, calling `on_wait` once if another run has it."""
    if store := storage.store_of(f"{lake}/{LOCK_FILE}"):
        return Lease(store).held(on_wait)
    return _file_lock(Path(lake), on_wait)


@contextmanager
def _file_lock(folder: Path, on_wait: Callable[[], None]) -> Iterator[None]:
    lock = FileLock(folder / LOCK_FILE)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire(blocking=False)
    except Timeout:
        on_wait()
        lock.acquire()
    except OSError as error:
        raise RadlakeError(
            f"Cannot write to {folder}: {error.strerror}. Choose another with --lake."
        ) from None
    try:
        if not _has_hard_links(folder):
            COMMITTING_BY_RENAME.add(folder)
        yield
    finally:
        COMMITTING_BY_RENAME.discard(folder)
        lock.release()


def _has_hard_links(folder: Path) -> bool:
    link = folder / f"{LOCK_FILE}.link"
    try:
        link.unlink(missing_ok=True)
        link.hardlink_to(folder / LOCK_FILE)
        link.unlink()
    except OSError:
        return False
    return True


class Lease:
    """A lock on an object store, built from conditional writes. It compares no clocks.

    The holder keeps rewriting one object. A waiting run takes it when it is empty, or when it has
    watched it stay the same for a whole lease. A holder that cannot renew stops its own process first.
    """

    def __init__(self, store: ObjectStore, seconds: float = LEASE_SECONDS) -> None:
        self._store, self._object, self._seconds = store, store.tagged(seconds / 10), seconds
        self._owner = uuid.uuid4().hex.encode()

    @contextmanager
    def held(self, on_wait: Callable[[], None]) -> Iterator[None]:
        """Take the lease, and renew it until the block ends."""
        try:
            self._acquire(on_wait)
        except OSError as error:
            raise RadlakeError(f"Cannot lock {self._store.location}: {error}. {self._store.remedy}") from None
        stop = threading.Event()
        keeper = threading.Thread(target=self._keep, args=(stop,), daemon=True)
        keeper.start()
        try:
            yield
        finally:
            stop.set()
            keeper.join()
            with suppress(OSError):  # It then expires.
                self._rewrite(b"")

    def _acquire(self, on_wait: Callable[[], None]) -> None:
        seen, since = None, time.monotonic()
        while True:
            tag, content = self._object.read()
            if tag != seen:
                if content and seen is None:
                    on_wait()
                seen, since = tag, time.monotonic()
            free = not content or time.monotonic() - since > self._seconds
            if free and self._object.write(self._token(), tag):
                return
            time.sleep(self._seconds / 30)

    def _keep(self, stop: threading.Event) -> None:
        renewed = time.monotonic()
        while not stop.wait(self._seconds / 10):
            began = time.monotonic()
            with suppress(OSError):
                if self._rewrite(self._token()):
                    renewed = began
            if time.monotonic() - renewed > self._seconds / 2:
                lost = f"Could not renew {self._store.location}, so this run stops. Run it again."
                print(lost, file=sys.stderr)
                os._exit(1)

    def _token(self) -> bytes:
        return self._owner + uuid.uuid4().hex.encode()

    def _rewrite(self, content: bytes) -> bool:
        tag, stored = self._object.read()
        return stored.startswith(self._owner) and self._object.write(content, tag)
