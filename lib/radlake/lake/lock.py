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

LOCK_FILE = "writer.lock"
LEASE_SECONDS = 30.0
"""A lease on an object store that has not been renewed for this long may be taken over."""
COMMITTING_BY_RENAME: set[Path] = set()
"""The locked lakes on mounts without hard links, as SMB and FUSE often are.

Delta commits by a hard link, which fails if another writer came first. Under the lock a rename is as safe.
"""


def writer_lock(lake: str, on_wait: Callable[[], None]) -> AbstractContextManager[None]:
    """Hold a lake's lock, calling `on_wait` once if another run has it."""
    if storage.is_remote(lake):
        return Lease(f"{lake}/{LOCK_FILE}").held(on_wait)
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
    """A lock on S3, built from conditional writes. It compares no clocks.

    The holder keeps rewriting one object. A waiting run takes it when it is empty, or when it has
    watched it stay the same for a whole lease. A holder that cannot renew stops its own process first.
    """

    def __init__(self, location: str, seconds: float = LEASE_SECONDS) -> None:
        try:
            import boto3
            from botocore.config import Config
        except ImportError:
            raise RadlakeError("A lake on S3 needs the `s3` extra: install radlake[s3].") from None
        bucket, _, key = location.split("://", 1)[1].partition("/")
        patience = Config(
            connect_timeout=seconds / 10, read_timeout=seconds / 10, retries={"max_attempts": 0}
        )
        self._s3 = boto3.client(
            "s3", endpoint_url=storage.s3_endpoint(), region_name=storage.s3_region(), config=patience
        )
        self._location, self._object, self._seconds = location, {"Bucket": bucket, "Key": key}, seconds
        self._owner = uuid.uuid4().hex.encode()

    @contextmanager
    def held(self, on_wait: Callable[[], None]) -> Iterator[None]:
        """Take the lease, and renew it until the block ends."""
        from botocore.exceptions import BotoCoreError, ClientError

        try:
            self._acquire(on_wait)
        except (BotoCoreError, ClientError) as error:
            raise RadlakeError(
                f"Cannot lock {self._location}: {error}. "
                "Check the bucket, AWS_ENDPOINT_URL and the credentials."
            ) from None
        stop = threading.Event()
        keeper = threading.Thread(target=self._keep, args=(stop,), daemon=True)
        keeper.start()
        try:
            yield
        finally:
            stop.set()
            keeper.join()
            with suppress(BotoCoreError, ClientError):  # It then expires.
                self._rewrite(b"")

    def _acquire(self, on_wait: Callable[[], None]) -> None:
        seen, since = None, time.monotonic()
        while True:
            tag, content = self._read()
            if tag != seen:
                if content and seen is None:
                    on_wait()
                seen, since = tag, time.monotonic()
            if (not content or time.monotonic() - since > self._seconds) and self._write(self._token(), tag):
                return
            time.sleep(self._seconds / 30)

    def _keep(self, stop: threading.Event) -> None:
        from botocore.exceptions import BotoCoreError, ClientError

        renewed = time.monotonic()
        while not stop.wait(self._seconds / 10):
            began = time.monotonic()
            with suppress(BotoCoreError, ClientError):
                if self._rewrite(self._token()):
                    renewed = began
            if time.monotonic() - renewed > self._seconds / 2:
                print(f"Could not renew {self._location}, so this run stops. Run it again.", file=sys.stderr)
                os._exit(1)

    def _token(self) -> bytes:
        return self._owner + uuid.uuid4().hex.encode()

    def _rewrite(self, content: bytes) -> bool:
        tag, stored = self._read()
        return stored.startswith(self._owner) and self._write(content, tag)

    def _read(self) -> tuple[str | None, bytes]:
        try:
            answer = self._s3.get_object(**self._object)
        except self._s3.exceptions.NoSuchKey:
            return None, b""
        return answer["ETag"], answer["Body"].read()

    def _write(self, content: bytes, tag: str | None) -> bool:
        condition = {"IfNoneMatch": "*"} if tag is None else {"IfMatch": tag}
        try:
            self._s3.put_object(Body=content, **self._object, **condition)
        except self._s3.exceptions.ClientError as error:
            if error.response["ResponseMetadata"]["HTTPStatusCode"] in (409, 412):
                return False
            raise
        return True
