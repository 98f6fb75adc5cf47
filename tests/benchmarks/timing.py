"""CPU timing, and the Markdown table that every benchmark prints."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from threadpoolctl import threadpool_limits


def best_of(work: Callable[[], object], *, repeats: int = 3) -> float:
    """Return the least CPU seconds of `repeats` calls, with BLAS and OpenMP on one thread."""
    seconds = []
    with threadpool_limits(1):
        for _ in range(repeats):
            start = time.process_time()
            work()
            seconds.append(time.process_time() - start)
    return min(seconds)


@dataclass(frozen=True)
class Row:
    """One comparison.

    Attributes:
        work: What was timed.
        peer: What it was compared with.
        peer_seconds: The peer's time, or None when it is not installed.
        seconds: radlake's time.
        target: The least ratio of the peer's time to radlake's that is wanted, if any.
    """

    work: str
    peer: str
    peer_seconds: float | None
    seconds: float
    target: float | None = None

    def cells(self) -> list[str]:
        """Format the row."""
        ours, target = f"{self.seconds:.3g}", "" if self.target is None else f"{self.target:.3g}×"
        if self.peer_seconds is None:
            return [self.work, self.peer, "not installed", ours, "", target, "skipped"]
        ratio = self.peer_seconds / self.seconds
        verdict = "" if self.target is None else "met" if ratio >= self.target else "MISSED"
        return [self.work, self.peer, f"{self.peer_seconds:.3g}", ours, f"{ratio:.1f}×", target, verdict]


def print_table(title: str, rows: Iterable[Row]) -> None:
    """Print each row as soon as it is measured."""
    print(f"\n### {title}\n")
    print("| Work | Peer | Peer, s | radlake, s | Ratio | Target | Result |")
    print("|---|---|--:|--:|--:|--:|---|", flush=True)
    for row in rows:
        print(f"| {' | '.join(row.cells())} |", flush=True)
