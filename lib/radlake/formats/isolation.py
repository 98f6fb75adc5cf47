"""Runs native decoders where a crash cannot take the caller down."""

import errno
import faulthandler
import multiprocessing
import os
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from multiprocessing.connection import Connection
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
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=_answer, args=(decode, receiver, sender))
    child.start()
    sender.close()
    try:
        if not receiver.poll(TIMEOUT_SECONDS):
            raise Refusal(f"its decoder was still busy after {TIMEOUT_SECONDS} s; export it again")
        answer: T | Exception = receiver.recv()
    except EOFError:
        child.join()
        if child.exitcode in (-signal.SIGKILL, -signal.SIGTERM, -signal.SIGINT):
            raise InterruptedError("the decoder was stopped, perhaps for lack of memory") from None
        raise Refusal("it crashed its decoder, so it is probably corrupt; export it again") from None
    finally:
        receiver.close()
        child.kill()
        child.join()
    if isinstance(answer, Exception):
        raise answer
    return answer


def _answer(decode: Callable[[], object], receiver: Connection, sender: Connection) -> None:
    receiver.close()
    faulthandler.disable()
    silence = os.open(os.devnull, os.O_WRONLY)  # Native decoders print paths and header values.
    os.dup2(silence, 1)
    os.dup2(silence, 2)
    try:
        sender.send(decode())
    except Exception as error:
        sender.send(error)
