"""Tells a text table that was cut short in copying from one that was edited."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from radlake.errors import Refusal
from radlake.keys import digest

CUT_SHORT = "it seems to have been cut short in copying"
END_THE_LINE = "copy it again or, if it is whole, end its last row with a line break"
LONGEST_CUT_CELL = 40


@dataclass(frozen=True)
class Ending:
    """How an accepted table began and ended. The hashes are too short to identify anyone.

    Attributes:
        first: Hash of the first subject.
        last: Hashes of the last two subjects.
        last_row: Hashes of the last row: whole, then with its last cell cut at each character.
        labels: The label columns, such as centre, that it had although the study file does not name them.
    """

    n_rows: int
    first: str
    last: Sequence[str]
    last_row: Sequence[str]
    labels: Sequence[str] = ()


def ending_of(cells: pd.DataFrame, subjects: pd.Series, labels: Sequence[str]) -> Ending:
    """Describe a table that has rows."""
    *start, end = cells.iloc[-1]
    cuts = [_hash(start, end[: len(end) - lost]) for lost in range(min(len(end), LONGEST_CUT_CELL) + 1)]
    last = [_hash(subject) for subject in subjects.drop_duplicates(keep="last").tail(2)]
    return Ending(len(cells), _hash(subjects.iloc[0]), last, cuts, labels)


def require_whole(
    now: Ending, before: Ending, subjects: pd.Series, *, open_ended: bool, may_shrink: bool
) -> None:
    """Refuse a table that lacks the end of its last accepted version.

    Args:
        open_ended: Its last row has no line break, as a copy that stopped at an arbitrary byte would not.
        may_shrink: The study file allows rows to be removed from its end.
    """
    is_another_table = now.first != before.first and now.n_rows > 1
    if is_another_table or now.last_row[0] == before.last_row[0]:
        return
    shorter = now.n_rows < before.n_rows
    if open_ended and now.last_row[0] in before.last_row:
        raise Refusal(f"{CUT_SHORT}: its last cell has lost its end; {END_THE_LINE}")
    if not (shorter or open_ended):
        return
    lost_end = len(before.last) == 2 and set(before.last).isdisjoint(map(_hash, subjects.unique()))
    counts = f"it has {now.n_rows:,} rows where it had {before.n_rows:,}"
    if open_ended and (shorter or lost_end):
        raise Refusal(f"{CUT_SHORT}: {counts}, and stops within a line; {END_THE_LINE}")
    if lost_end and not may_shrink:
        raise Refusal(
            f"{CUT_SHORT}: {counts}, and its last subjects are gone; copy it again or, if they were "
            "removed on purpose, set `may_shrink: true`"
        )


def _hash(*parts: object) -> str:
    return digest(*parts)[:8]
