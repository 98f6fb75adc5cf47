"""Words the rows that sheets and feature tables give `deliveries`."""

from collections.abc import Iterable, Sequence
from typing import TypeAlias

import pandas as pd
import pyarrow as pa

from radlake.keys import NONE
from radlake.readers.centres import centre_spellings
from radlake.readers.labels import People, Problem
from radlake.readers.source_options import Source
from radlake.readers.table_options import ANY_CENTRE, SubjectTable

DELIVERIES = pa.schema([(name, pa.string()) for name in ("centre", "item", "status", "reason", "person_id")])

Texts: TypeAlias = str | Sequence[str | None] | pd.Series | None


def deliveries(centre: Texts, item: Texts, status: str, reason: Texts, person_id: Texts = None) -> pa.Table:
    """Make rows of `deliveries` from columns, or from values that all rows share.

    A row without a `person_id` must say nothing about one person.
    """
    given = [NONE if centre is None else centre, item, status, reason, person_id]
    count = max((len(each) for each in given if not isinstance(each, str | None)), default=1)
    columns = [[each] * count if isinstance(each, str | None) else each for each in given]
    return pa.table([pa.array(column, pa.string()) for column in columns], schema=DELIVERIES)


def gathered(tables: Iterable[pa.Table], schema: pa.Schema = DELIVERIES) -> pa.Table:
    """Put tables with these columns one below the other."""
    return pa.concat_tables(
        [schema.empty_table(), *(each.select(schema.names).cast(schema) for each in tables)]
    )


def stated_centre(entry: SubjectTable | Source, people: People) -> str | None:
    """Return the centre of an entry whose rows do not each have their own."""
    if not isinstance(entry.centre, str) or entry.centre == ANY_CENTRE:
        return None
    return centre_spellings([entry.centre], people.spellings.get("centre", ()))[entry.centre]


def refused_file(centre: str | None, item: str, reason: str, *, held: bool) -> pa.Table:
    """Report a file that cannot be used."""
    return deliveries(
        centre, item, "refused", reason + (". Its last accepted version stays in use" if held else "")
    )


def accepted_file(item: str, rows: pa.Table, notes: Iterable[str | None]) -> pa.Table:
    """Report a file once for each centre in its rows, or once if it has none."""
    counts = (
        rows.group_by("centre").aggregate([("person_id", "count_distinct")]).sort_by("centre").to_pydict()
    )
    said = "".join(f"; {note}" for note in notes if note)
    reasons = [f"subjects: {count}{said}" for count in counts["person_id_count_distinct"] or [0]]
    return deliveries(counts["centre"] or None, item, "accepted", reasons)


def refused_rows(centre: str | None, item: str, problems: Sequence[Problem]) -> pa.Table:
    """Report the rows of a file in which something cannot be used."""
    return deliveries(
        [each.centre or centre or NONE for each in problems],
        [f"{item}, row {each.row}" for each in problems],
        "refused",
        [each.reason for each in problems],
        [each.person_id for each in problems],
    )
