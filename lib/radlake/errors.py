"""The errors that radlake explains to users. Each message names the item, the cause and the remedy."""

import difflib
from collections.abc import Iterable


class RadlakeError(Exception):
    """A failure that stops a command with a plain message (exit code 1)."""


class StudyError(RadlakeError):
    """A wrong study file or wrong usage (exit code 2)."""


class Refusal(RadlakeError, ValueError):
    """One bad case. A stage records it as a row and carries on with the others."""


class DamageError(RadlakeError):
    """A file of the lake that is missing, cut short or changed."""

    def __init__(self, finding: str) -> None:
        super().__init__(f"The lake is damaged: {finding}. `radlake maintain` repairs it.")


class WorkerLost(Exception):
    """A Spark worker died during a batch of tasks, or ran out of memory."""


def listing(names: Iterable[object], *, most: int = 10) -> str:
    """Join the first few names for a message."""
    texts = [str(name) for name in names]
    return ", ".join(texts[:most]) + (f" and {len(texts) - most} more" if len(texts) > most else "")


def suggestion(word: object, known: Iterable[object]) -> str:
    """Name the closest known word, or list them all."""
    names = {str(name).lower(): str(name) for name in known}
    close = difflib.get_close_matches(str(word).lower(), names, n=1)
    return f"did you mean '{names[close[0]]}'?" if close else f"use one of: {', '.join(names.values())}"
