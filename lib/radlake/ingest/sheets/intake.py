"""Works out what a study's feature tables and sheets say today, given what its lake holds."""

from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa

from radlake.ingest.sheets.account import gathered
from radlake.ingest.sheets.clinical import VALUES, read_sheets
from radlake.ingest.sheets.files import FEATURES, SHEET, TableFile, content_hash
from radlake.ingest.sheets.matching import mismatches
from radlake.ingest.sheets.review import review
from radlake.ingest.sheets.scans import imported
from radlake.ingest.sheets.tables import ROWS, Store, read_tables
from radlake.readers.labels import People
from radlake.study.cohort import CohortSteps, Spellings, build_cohort
from radlake.study.study import Study


@dataclass(frozen=True)
class Stored:
    """What the lake holds beforehand.

    Attributes:
        images: The rows of `scans` that have images, with all of that table's columns.
        rows: `imported_rows`.
        history: `clinical_history`.
        repairs: How often damaged files have been dropped from the lake.
    """

    images: pa.Table
    files: Sequence[TableFile]
    rows: pa.Table
    history: pa.Table
    people: People
    repairs: int


@dataclass(frozen=True)
class Intake:
    """What the lake should hold afterwards.

    Attributes:
        rows: `imported_rows`.
        scans: The rows of `scans` that only feature tables give.
        vectors: `imported_vectors`.
        values: The clinical values in use.
        account: The rows of `deliveries` about files and their rows.
        every_scan: `scans` together with those that have images.
        tables_changed: Whether the feature tables' rows or settings differ from the stored ones.
        sheets_changed: Whether `values` may differ from those in use.
        any_refused: Whether a file could not be read.
    """

    files: list[TableFile]
    rows: pa.Table
    scans: pa.Table
    vectors: pa.Table
    values: pa.Table
    account: pa.Table
    every_scan: pa.Table
    tables_changed: bool
    sheets_changed: bool
    any_refused: bool


def take_in(study: Study, stored: Stored, store: Store, *, stand_in: str | None = None) -> Intake:
    """Read the feature tables, then the sheets.

    Args:
        store: Is given the vectors of each feature table that changed.
        stand_in: The sheets' centre while the study shows none at all.
    """
    last = {kind: {it.item: it for it in stored.files if it.kind == kind} for kind in (FEATURES, SHEET)}
    people = stored.people.knowing(stored.images, stored.rows)
    tables = list(read_tables(study, stored.rows, last[FEATURES], people, store, repairs=stored.repairs))
    new = imported(tables, stored.images, people)
    scans = pa.concat_tables([stored.images, new.scans], promote_options="default")
    people = people.knowing(scans)
    sheets = list(read_sheets(study, scans, stored.history, last[SHEET], people, stand_in=stand_in))
    files = {each.file.item: each.file for each in tables if each.file.features}
    rows = gathered((each.rows for each in tables), ROWS)
    same = files == last[FEATURES] and content_hash(rows) == content_hash(gathered([stored.rows], ROWS))
    values = gathered((each.values for each in sheets), VALUES)
    in_use = stored.history["replaced"].null_count
    return Intake(
        files=[*files.values(), *(each.file for each in sheets if each.file)],
        rows=rows,
        scans=new.scans,
        vectors=new.vectors,
        values=values,
        account=gathered([new.account, *(each.account for each in sheets)]),
        every_scan=scans,
        tables_changed=not same or any(each.refusal for each in tables),
        sheets_changed=len(values) != in_use or not all(each.is_stored for each in sheets),
        any_refused=any(each.refusal for each in tables) or any(each.is_refused for each in sheets),
    )


def reviewed(study: Study, intake: Intake, frozen: Spellings) -> tuple[CohortSteps, pa.Table]:
    """Build the cohort, and return it with the rows of `deliveries` that say how its parts fit together."""
    cohort = build_cohort(study, intake.every_scan, intake.values, frozen)
    # While no sheet can be read, its refusal says all there is to say.
    unread = intake.any_refused and not len(intake.values)
    unmatched = () if unread else mismatches(study, intake.every_scan, intake.values)
    return cohort, gathered([*unmatched, *review(study, cohort)])
