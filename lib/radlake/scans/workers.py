"""Runs tasks in worker processes, so that a task that kills its worker fails alone."""

import multiprocessing
import os
import signal
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from typing import TypeVar

from radlake.errors import Refusal

Task = TypeVar("Task")
Result = TypeVar("Result")
THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS")


def run_each(
    work: Callable[[Task], Result], tasks: Sequence[Task], jobs: int
) -> Iterator[tuple[int, Result | Refusal]]:
    """Yield each task's position with its result, or why it has none, as each finishes.

    Every worker is a pool of its own, because a pool that loses one process fails all its tasks.
    """
    for name in THREAD_LIMITS:
        os.environ.setdefault(name, "1")
    waiting = list(enumerate(tasks))[::-1]
    idle = [_worker() for _ in range(min(jobs, len(tasks)))]
    busy: dict[Future[Result], tuple[int, ProcessPoolExecutor]] = {}
    others = set(multiprocessing.active_children())
    try:
        while waiting or busy:
            while waiting and idle:
                (position, task), worker = waiting.pop(), idle.pop()
                busy[worker.submit(work, task)] = position, worker
            for future in wait(busy, return_when=FIRST_COMPLETED).done:
                position, worker = busy.pop(future)
                idle.append(_worker() if isinstance(future.exception(), BrokenProcessPool) else worker)
                yield position, _outcome(future)
    finally:
        for process in set(multiprocessing.active_children()) - others if busy else ():
            process.terminate()
        for worker in [*idle, *(worker for _, worker in busy.values())]:
            worker.shutdown()


def _worker() -> ProcessPoolExecutor:
    """Make a worker that leaves Ctrl-C to its parent."""
    ignore = (signal.SIGINT, signal.SIG_IGN)
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), signal.signal, ignore)


def _outcome(future: Future[Result]) -> Result | Refusal:
    match future.exception():
        case None:
            return future.result()
        case Refusal() as refusal:
            return refusal
        case BrokenProcessPool() | MemoryError():
            return Refusal(
                "its worker was stopped, probably for lack of memory; use fewer --jobs or a coarser spacing"
            )
        case error:
            return Refusal(f"it failed unexpectedly ({type(error).__name__}: {error}); check its files")
