"""Tells a text table that was cut short in copying from one that was edited.

An accepted sheet or feature table replaces its earlier version, so a subject who is no longer in it loses
their values. A file that is absent, unreadable, without a column that it needs or cut short is refused, and
its last accepted version stays in use. That version is kept under the file's name, and survives moving the
study's folder.

A text file counts as cut short in these cases. If it is whole after all, end its last row with a line break,
or in the last case set `may_shrink: true`.

- It has no final line break, and its last row lacks cells that every other row has.
- Its last row is new or changed and has no line break, although the last accepted version had one.
- It has no final line break, and stops earlier than the last accepted version did.
- It has fewer rows, and the last two subjects of the last accepted version are gone.

A first version has nothing to be compared with, so only the first sign applies to it; `deliveries` lists the
scans that it leaves without a row. Workbooks and Parquet files show every cut.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from radlake.errors import Refusal
from radlake.keys import digest

CUT_SHORT = "it seems to have been cut short in copying"
END_THE_LINE = "copy it again or, if it is whole, end its last row with a line break"


@dataclass(frozen=True)
class Ending:
    """How an accepted table began and ended. It holds no cell's content, since any may be personal.

    Attributes:
        first: Short hash of the first subject.
        last: Short hashes of the last two subjects.
        lengths: The number of characters in each cell of the last row, up to the last that is filled.
        open_ended: The last row has no line break, as when a copy stops at an arbitrary byte.
        labels: The label columns, such as centre, that it had although the study file does not name them.
    """

    n_rows: int
    first: str
    last: list[str]
    lengths: list[int]
    open_ended: bool | None = None
    labels: Sequence[str] = ()


def ending_of(
    cells: pd.DataFrame, subjects: pd.Series, labels: Sequence[str], *, open_ended: bool | None
) -> Ending:
    """Describe a table that has rows."""
    lengths = np.trim_zeros([len(cell) for cell in cells.iloc[-1]], "b")
    last = [_hash(subject) for subject in subjects.drop_duplicates(keep="last").tail(2)]
    return Ending(len(cells), _hash(subjects.iloc[0]), last, list(lengths), open_ended, labels)


def require_whole(now: Ending, before: Ending, subjects: pd.Series, *, may_shrink: bool) -> None:
    """Refuse a text table whose end, compared with that of its last accepted version, seems to be missing.

    Args:
        may_shrink: The study file allows rows to be removed from its end.
    """
    is_another_table = now.first != before.first and now.n_rows > 1
    same_last = now.last[-1] == before.last[-1]
    if now.open_ended is None or is_another_table or (same_last and now.lengths == before.lengths):
        return
    shorter, same_row = now.n_rows < before.n_rows, same_last or now.n_rows == before.n_rows
    if not (shorter or now.open_ended):
        return
    lost_end = len(before.last) == 2 and set(before.last).isdisjoint(map(_hash, subjects.unique()))
    # Some programs never end the last row, so their files need another sign.
    if now.open_ended and (
        before.open_ended is False
        or shorter
        or lost_end
        or (same_row and _stops_early(now.lengths, before.lengths))
    ):
        raise Refusal(f"{CUT_SHORT}: it stops within a row; {END_THE_LINE}")
    if lost_end and not may_shrink:
        raise Refusal(
            f"{CUT_SHORT}: it has {now.n_rows:,} rows where it had {before.n_rows:,}, and its last subjects "
            "are gone; copy it again or, if they were removed on purpose, set `may_shrink: true`"
        )


def _stops_early(now: list[int], before: list[int]) -> bool:
    """Tell whether a row's cells are as long as before up to some point, and missing from there on."""
    whole = now[:-1]
    return whole == before[: len(whole)] and now < before


def _hash(subject: str) -> str:
    return digest(subject)[:8]
