"""Removes a person from every table and its history, and keeps them out."""

from contextlib import suppress

import pyarrow as pa
from pyspark.sql import functions

from radlake import storage
from radlake.errors import StudyError
from radlake.keys import person_id
from radlake.lake import schemas, upkeep
from radlake.lake.record import REPORT_FOLDER, Record
from radlake.stages import track
from radlake.stages.context import Context
from radlake.stages.models import withdraw
from radlake.stages.pipeline import STAGES, run_locked

_AFFECTED = """
SELECT DISTINCT result_key FROM result_subjects WHERE person_id = ?
EXCEPT SELECT result_key FROM withdrawn_results
"""
_MATCHED_TO_TEMPLATE = """
SELECT key FROM intensity_maps WHERE fit_key IN (SELECT key FROM fits WHERE person_id = ?)
"""
_HARMONIZED_ON_TEMPLATE = """
SELECT DISTINCT h.fit_key AS key
FROM harmonization_fits h JOIN normalizations n USING (sequence, normalization)
WHERE n.fit_key IN (SELECT key FROM fits WHERE person_id = ?)
"""
_WITHDRAWN_RECIPES = """
SELECT DISTINCT key FROM result_recipes WHERE key IN (FROM withdrawn_results)
"""
_UNPINNED_FITS = """
SELECT key FROM fits WHERE list_contains(person_ids, ?) EXCEPT SELECT key FROM frozen_fits
"""


def run(context: Context, record: Record, *, subject: str, centre: str | None, unseen: bool) -> None:
    """Forget a subject, then bring the stages that were up to date back to that state without them.

    Every step can be repeated, so an interrupted call is finished by calling again.
    """
    lake = context.lake
    person = person_id(centre, subject) if centre and unseen else _find(context, subject, centre)
    again = [stage for stage in STAGES[1:] if record.is_current(context.study, stage)]
    record.outdate(context.study, "preprocess")
    if person not in context.lake.forgotten():
        context.append("forgotten", [{"tombstone": person}])
    affected = lake.rows(_AFFECTED, [person])
    context.append("withdrawn_results", affected)
    withdraw(context, person)
    _delete_rows(context, person)
    _leave_fits(context, person)
    for table in schemas.tables():
        upkeep.vacuum(lake, table, keep_hours=0)
    system, report = storage.filesystem(f"{lake.uri}/{REPORT_FOLDER}")
    with suppress(FileNotFoundError):
        system.delete_dir(report)
    context.say(
        f"Removed the subject from every table and its history; later deliveries of them are ignored. "
        f"{len(affected):,} results included them and are listed in withdrawn_results."
    )
    run_locked(context, record, again)
    track.purge(context)


def _tables_with(context: Context, person: str) -> list[str]:
    personal = [name for name, table in schemas.tables().items() if "person_id" in table.schema.names]
    return [name for name in personal if not context.lake.missing(name, [person], column="person_id")]


def _find(context: Context, subject: str, centre: str | None) -> str:
    query = "SELECT centre FROM scans UNION SELECT centre FROM deliveries WHERE centre IS NOT NULL"
    centres = [centre] if centre else sorted(row["centre"] for row in context.lake.rows(query))
    people, forgotten = {name: person_id(name, subject) for name in centres}, context.lake.forgotten()
    found = [name for name, person in people.items() if person in forgotten or _tables_with(context, person)]
    if len(found) > 1:
        raise StudyError(f"The subject '{subject}' is known at {', '.join(found)}; choose one with --centre.")
    if not found:
        raise StudyError(
            f"The lake holds nothing of the subject '{subject}' at {', '.join(centres) or 'any centre'}. "
            "Check the spelling; to keep out someone not delivered yet, add --centre and --unseen."
        )
    return people[found[0]]


def _delete(context: Context, name: str, keys: pa.Table) -> None:
    if keys:
        upkeep.delete_keys(context.spark, context.lake, name, keys)


def _delete_rows(context: Context, person: str) -> None:
    # Another template gives other features, which frozen estimates would not suit; and other people's
    # maps repeat this one's quantiles.
    _delete(context, "fits", context.lake.arrow(_HARMONIZED_ON_TEMPLATE, [person]))
    _delete(context, "intensity_maps", context.lake.arrow(_MATCHED_TO_TEMPLATE, [person]))
    for name in _tables_with(context, person):
        _delete(context, name, pa.table({"person_id": [person]}))


def _leave_fits(context: Context, person: str) -> None:
    """Delete the fits learned from a person; a frozen one, an aggregate of many, only loses their id."""
    lake = context.lake
    _delete(context, "result_recipes", lake.arrow(_WITHDRAWN_RECIPES))
    _delete(context, "fits", lake.arrow(_UNPINNED_FITS, [person]))
    if lake.rows("SELECT 1 FROM fits WHERE list_contains(person_ids, ?)", [person]):
        with upkeep.rewriting(context.spark, lake, "fits") as table:
            table.update(set={"person_ids": functions.array_remove("person_ids", person)})
