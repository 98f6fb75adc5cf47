"""Runs native decoders where a crash cannot take the caller down."""

import errno
import faulthandler
import os
import pickle
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import wait
from typing import TypeVar

from radlake.errors import Refusal

TIMEOUT_SECONDS = 600

T = TypeVar("T")


@contextmanager
def decoding(what: str) -> Iterator[None]:
    """Turn whatever a parser raises on damaged bytes into a refusal.

    The parser's own message is left out, because it may quote the header or the path.
    """
    try:
        yield
    except (Refusal, MemoryError):
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL, errno.EOVERFLOW):
            raise  # The disk or the network failed, which says nothing about the file.
        raise Refusal(
            f"it cannot be read as {what} ({type(error).__name__}): it is corrupt or cut short; "
            "deliver it again"
        ) from error


def isolated(decode: Callable[[], T]) -> T:
    """Call a function in a forked process, and return what it returns or raise what it raises.

    Raises:
        Refusal: The process crashed or hung.
        InterruptedError: The process was killed from outside, which says nothing about the file.
    """
    receiver, sender = os.pipe()
    if not (child := os.fork()):  # `multiprocessing.Process` would refuse to start in a worker of a `Pool`.
        try:
            _answer(decode, receiver, sender)
        finally:
            os._exit(0)
    os.close(sender)
    answers: list[T | Exception] = []
    try:
        with os.fdopen(receiver, "rb") as pipe, suppress(EOFError, pickle.UnpicklingError):
            if not wait([receiver], TIMEOUT_SECONDS):
                raise Refusal(f"its decoder was still busy after {TIMEOUT_SECONDS} s; export it again")
            answers.append(pickle.load(pipe))
    finally:
        code = _end(child)
    if not answers and code in (-signal.SIGKILL, -signal.SIGTERM, -signal.SIGINT):
        raise InterruptedError("the decoder was stopped, perhaps for lack of memory")
    if not answers:
        raise Refusal("it crashed its decoder, so it is probably corrupt; export it again")
    if isinstance(answer := answers[0], Exception):
        raise answer
    return answer


def _end(child: int) -> int | None:
    """Stop a process if it still runs, and return its exit code; None if the caller ignores SIGCHLD."""
    with suppress(ProcessLookupError):
        os.kill(child, signal.SIGKILL)
    with suppress(ChildProcessError):
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    return None


def _answer(decode: Callable[[], object], receiver: int, sender: int) -> None:
    os.close(receiver)
    faulthandler.disable()
    silence = os.open(os.devnull, os.O_WRONLY)  # Native decoders print paths and header values.
    os.dup2(silence, 1)
    os.dup2(silence, 2)
    try:
        answer = decode()
    except Exception as error:
        answer = error
    with os.fdopen(sender, "wb", closefd=False) as pipe:  # The pipe ends with the process, and no sooner.
        pickle.dump(answer, pipe, protocol=5)  # This protocol copies no array on either side.
