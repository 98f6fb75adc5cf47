"""Reads a study's clinical sheets, holding the last accepted version of any that cannot be read.

Only the declared `columns` enter the lake. `deliveries` records each of these cases:

- **A subject's rows repeat or complete each other.** Merged.
- **They contradict each other.** Refused: none of that subject's rows in the sheet is used.
- **Two sheets disagree about a value.** Refused: the value is missing.
- **A row without a scan, or a scan without a row.** Waiting, with counts per centre. Identifiers that differ
  only in case, punctuation or leading zeros are pointed out and never joined.
- **It names no centre, and a second centre arrives.** Refused: none of its values is used until it has a
  `centre`, as in a new lake.
- **A forgotten subject.** Not read and not mentioned.

The view `clinical` has one row per subject, visit and column, with the `value` as text and, if numeric, as
`number`. The table `clinical_history` also keeps corrected values and columns that are no longer declared,
until `radlake forget` removes a subject. A run logs the Delta version of that table, and this query gives the
values that it read even after `radlake maintain`:

```sql
SELECT subject, name, value FROM clinical_history
WHERE added <= 3 AND (replaced IS NULL OR replaced > 3)   -- 3 is the logged version
```
"""

import hashlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, replace

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from radlake.errors import Refusal
from radlake.ingest.sheets.account import accepted_file, gathered, refused_file, refused_rows, stated_centre
from radlake.ingest.sheets.files import SHEET, VERSION, TableFile, content_hash, item_names, last_ending
from radlake.ingest.sheets.query import query
from radlake.keys import digest
from radlake.readers import clinical
from radlake.readers.labels import People
from radlake.readers.subjects import Known
from radlake.readers.table_options import ANY_CENTRE, Sheet
from radlake.readers.tables import read_file
from radlake.study.cohort import declared_kinds
from radlake.study.study import Study

VALUES = clinical.VALUES.append(pa.field("sheet", pa.string()))
"""The columns of `clinical_history` that hold a value's content."""

_CONTENT = ", ".join(VALUES.names)
# The outer hash mixes the columns, so that two values which change places do not cancel.
_CHANGED_PEOPLE = f"""
SELECT person_id FROM (
  SELECT person_id, hash(hash({_CONTENT}))::HUGEINT AS mark FROM wanted
  UNION ALL SELECT person_id, -hash(hash({_CONTENT}))::HUGEINT FROM stored WHERE replaced IS NULL
) GROUP BY person_id HAVING sum(mark) <> 0
"""
_SAME_VALUE = " AND ".join(f"s.{name} IS NOT DISTINCT FROM w.{name}" for name in VALUES.names)
_NEXT_HISTORY = f"""
SELECT s.* REPLACE (coalesce(s.replaced, CASE WHEN w.person_id IS NULL THEN {{version}} END) AS replaced)
FROM stored s LEFT JOIN wanted w ON {_SAME_VALUE}
UNION ALL BY NAME
SELECT w.*, {{version}} AS added
FROM wanted w ANTI JOIN (FROM stored WHERE replaced IS NULL) s ON {_SAME_VALUE}
"""


@dataclass(frozen=True)
class SheetInUse:
    """One sheet's values, with the columns of `VALUES`, its row of `table_files` and its deliveries.

    Attributes:
        is_stored: The values are those that the lake holds already.
    """

    values: pa.Table
    file: TableFile | None
    account: pa.Table
    is_stored: bool = False
    is_refused: bool = False


def read_sheets(
    study: Study,
    scans: pa.Table,
    history: pa.Table,
    files: Mapping[str, TableFile],
    people: People,
    *,
    stand_in: str | None = None,
) -> Iterator[SheetInUse]:
    """Read every sheet of the study.

    Args:
        scans: Every scan of the study.
        history: The rows of `clinical_history`.
        files: The last accepted version of each sheet, by its item name.
        stand_in: The sheets' centre while the study shows none at all.
    """
    stated = filter(None, (stated_centre(source, people) for source in study.sources))
    centres = {*pc.unique(scans["centre"]).to_pylist(), *stated}
    only_centre = next(iter(centres), stand_in) if len(centres) <= 1 else None
    for item, sheet in zip(item_names(study.clinical), study.clinical, strict=True):
        centre = stated_centre(sheet, people) or (None if sheet.centre else only_centre)
        try:
            own = replace(people, centre_of=_centre_of(scans)) if sheet.centre == ANY_CENTRE else people
        except Refusal as refusal:
            account = refused_file(None, item, str(refusal), held=False)
            yield SheetInUse(VALUES.empty_table(), None, account, is_refused=True)
            continue
        last = files.get(item) or TableFile(SHEET, item)
        known = Known(own, declared_kinds(study), last_ending(last))
        held = _held(history, sheet, last, centre, people)
        try:
            used = _read(sheet, centre, known, last, held)
        except Refusal as refusal:
            account = refused_file(centre, item, str(refusal), held=len(held) > 0)
            used = SheetInUse(held, last if len(held) else None, account, is_refused=True)
        people = people.knowing(used.values)
        yield used


def _centre_of(scans: pa.Table) -> pd.Series:
    """Return each subject's centre. The message names no subject, since `forget` could not find it there."""
    people = scans.group_by(["subject", "centre"]).aggregate([]).to_pandas()
    shared = people[people.duplicated("subject", keep=False)]
    if len(shared):
        raise Refusal(
            f"it says `centre: any`, but {' and '.join(sorted(shared['centre'].unique()))} use the same "
            f"identifiers (shared: {shared['subject'].nunique()}); give it a column of centres"
        )
    centres: pd.Series = people.set_index("subject")["centre"]
    return centres


def _read(sheet: Sheet, centre: str | None, known: Known, last: TableFile, held: pa.Table) -> SheetInUse:
    """Parse a sheet, unless nothing has changed that decides its values."""
    item, data, people = last.item, read_file(sheet.path), known.people
    spellings = [sorted(people.spellings.get(label, ())) for label in ("centre", "visit")]
    inputs = [VERSION, hashlib.sha256(data).hexdigest(), sheet.key_fields(without=("path",)), known.kinds]
    inputs += [centre, spellings, len(people.forgotten)]
    if last.version and last.version == digest(inputs, content_hash(held)):
        return SheetInUse(held, last, accepted_file(item, held, [last.notes]), is_stored=True)
    read = clinical.read_sheet(data, sheet, known, centre=centre)
    values = read.values.append_column("sheet", pa.repeat(item, len(read.values)))
    notes = [*read.repairs, *(["taken to be from the study's only centre"] if read.centre_assumed else [])]
    # The lake keeps neither refused cells nor rows that wait for a centre, so such sheets are always parsed.
    complete = not read.problems and people.centre_of is None
    file = TableFile(
        SHEET,
        item,
        version=digest(inputs, content_hash(values)) if complete else None,
        notes="; ".join(notes) or None,
        centre_assumed=read.centre_assumed,
        ending=json.dumps(asdict(read.ending)),
    )
    account = gathered([accepted_file(item, values, notes), refused_rows(centre, item, read.problems)])
    return SheetInUse(values, file, account)


def _held(history: pa.Table, sheet: Sheet, file: TableFile, centre: str | None, people: People) -> pa.Table:
    """Return a sheet's last accepted values, unless they took a centre that is no longer the only one."""
    held = (pc.field("sheet") == file.item) & pc.field("replaced").is_null()
    held &= pc.field("name").isin(sheet.imported) & ~pc.field("person_id").isin(
        pa.array(people.forgotten, pa.string())
    )
    if file.centre_assumed:
        held &= pc.field("centre").isin(pa.array([centre], pa.string()))
    return history.filter(held).select(VALUES.names)


def next_history(history: pa.Table, values: pa.Table, version: int) -> tuple[pa.Array, pa.Table]:
    """Return the people whose values changed, and all their rows of `clinical_history` from now on.

    A value that changed is closed, and its successor added, under the Delta version about to be written.
    A result logs the version that it read, so these rows tell its inputs even after a vacuum.
    """
    people = query(_CHANGED_PEOPLE, wanted=values, stored=history)["person_id"].combine_chunks()
    stored, wanted = (rows.filter(pc.is_in(rows["person_id"], people)) for rows in (history, values))
    return people, query(_NEXT_HISTORY.format(version=f"{version}::BIGINT"), stored=stored, wanted=wanted)
