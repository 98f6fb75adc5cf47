"""Removes a person from every table and its history, and keeps them out.

`radlake forget study.yaml SUBJECT [--centre NAME]` cannot be undone. It:

- deletes the person's rows from every table, and removes the old files of every table at once;
- keeps a hash of centre and subject in `forgotten`, so that later deliveries of them are ignored (`--unseen`
  does this for someone who has not been delivered yet);
- refits whatever was learned from them. A frozen fit of many people stays; a template taken from them is
  replaced even when frozen, and the harmonization built on it is refitted, so freeze again afterwards;
- lists the results that included them in `withdrawn_results`, tags those MLflow runs, deletes their models,
  and computes new ones.

It reports success only when nothing is left in the lake or in MLflow. If it fails or is interrupted, run it
again. It does not touch source files, exports, backups, or the old object versions of a versioned bucket. The
hash is not salted, so it confirms a guessed identifier.
"""

from collections.abc import Collection
from contextlib import suppress

import pyarrow as pa

from radlake import storage
from radlake.errors import StudyError
from radlake.keys import person_id
from radlake.lake import safeguard, schemas, upkeep, writer
from radlake.lake.reader import Lake
from radlake.lake.record import REPORT_FOLDER, Record
from radlake.readers.centres import centre_key
from radlake.stages import track
from radlake.stages.context import Context
from radlake.stages.models import withdraw
from radlake.stages.pipeline import STAGES, run_locked, validate

_CENTRES = """
SELECT centre FROM scans UNION SELECT centre FROM clinical_history
UNION SELECT centre FROM deliveries WHERE centre IS NOT NULL
"""
_AFFECTED = """
SELECT DISTINCT result_key FROM result_subjects WHERE person_id = ?
EXCEPT SELECT result_key FROM withdrawn_results
"""
# Another template gives other features, which frozen estimates would not suit; and other people's maps repeat
# this one's quantiles.
_BUILT_ON_TEMPLATE = {
    "fits": """
        SELECT DISTINCT h.fit_key AS key
        FROM harmonization_fits h JOIN normalizations n USING (sequence, normalization)
        WHERE n.fit_key IN (SELECT key FROM fits WHERE person_id = ?)
    """,
    "intensity_maps": """
        SELECT key FROM intensity_maps WHERE fit_key IN (SELECT key FROM fits WHERE person_id = ?)
    """,
}
_WITHDRAWN_RECIPES = "SELECT DISTINCT key FROM result_recipes WHERE key IN (FROM withdrawn_results)"
_LEARNED_FROM = "SELECT key FROM fits WHERE list_contains(person_ids, ?)"
_WITHOUT = "SELECT * REPLACE ([id FOR id IN person_ids IF id <> $person] AS person_ids) FROM held"


def run(context: Context, record: Record, *, subject: str, centre: str | None, unseen: bool) -> None:
    """Delete a subject's rows, then rerun without them the stages that were up to date.

    Every step can be repeated, so an interrupted call is finished by calling again.
    """
    validate(context.study)
    lake, people = context.lake, _find(context.lake, subject, centre, unseen=unseen)
    record.interrupt(context.study, "preprocess")
    context.append("forgotten", pa.table({"tombstone": sorted(people - lake.forgotten())}))
    safeguard.mirror(lake)
    affected = sum(_remove(context, person) for person in sorted(people))
    safeguard.mirror(lake)
    context.publish("volume_addresses", lake.address_rows())
    for table in schemas.tables():
        upkeep.vacuum(lake, table, keep_hours=0)
    system, report = storage.filesystem(f"{lake.uri}/{REPORT_FOLDER}")
    with suppress(FileNotFoundError):
        system.delete_dir(report)
    with track.purging(context):
        run_locked(context, record, [stage for stage in STAGES[1:] if stage in record.interrupted])
    context.say(
        "Removed the subject from every table and its history; later deliveries of them are ignored. "
        f"{affected:,} results included them and are listed in withdrawn_results."
    )


def _find(lake: Lake, subject: str, centre: str | None, *, unseen: bool) -> set[str]:
    """Return the subject's `person_id` under each spelling of their centre."""
    spellings: dict[str, set[str]] = {centre_key(centre): {centre}} if centre else {}
    for name in lake.arrow(_CENTRES)["centre"].to_pylist():
        if not centre or centre_key(name) in spellings:
            spellings.setdefault(centre_key(name), set()).add(name)
    people = {min(names): {person_id(name, subject) for name in names} for names in spellings.values()}
    forgotten = lake.forgotten()
    found = sorted(
        name for name, own in people.items() if (centre and unseen) or own & forgotten or _holds(lake, own)
    )
    if len(found) > 1:
        raise StudyError(f"The subject '{subject}' is known at {', '.join(found)}; choose one with --centre.")
    if not found:
        raise StudyError(
            f"The lake holds nothing of the subject '{subject}' at "
            f"{', '.join(sorted(people)) or 'any centre'}. Check the spelling; to keep out someone not "
            f"delivered yet, add --centre and --unseen."
        )
    return people[found[0]]


def _personal_tables() -> list[str]:
    return [name for name, table in schemas.tables().items() if "person_id" in table.schema.names]


def _holds(lake: Lake, people: Collection[str]) -> bool:
    return any(lake.files_with(name, people, by="person_id") for name in _personal_tables())


def _remove(context: Context, person: str) -> int:
    """Delete a person's rows and what was learned from them; return how many results included them."""
    lake = context.lake
    affected = lake.arrow(_AFFECTED, [person])
    context.append("withdrawn_results", affected)
    withdraw(context, person)
    for name, query in _BUILT_ON_TEMPLATE.items():
        upkeep.delete_rows(lake, name, "key", lake.arrow(query, [person])["key"])
    for name in _personal_tables():
        upkeep.delete_rows(lake, name, "person_id", [person])
    withdrawn = lake.arrow(_WITHDRAWN_RECIPES)["key"]
    for name in ("result_terms", "result_curves", "result_recipes"):  # The first two spell out the model.
        upkeep.delete_rows(lake, name, "key", withdrawn)
    # A frozen fit, an aggregate of many, stays and only loses the person's id.
    unpinned = lake.arrow(f"{_LEARNED_FROM} EXCEPT SELECT key FROM frozen_fits", [person])
    upkeep.delete_rows(lake, "fits", "key", unpinned["key"])
    if files := lake.files_with("fits", lake.arrow(_LEARNED_FROM, [person])["key"]):
        upkeep.rewrite(
            lake,
            "fits",
            files,
            lambda rows: writer.arrow_of("fits", lake.arrow(_WITHOUT, {"person": person}, held=rows)),
        )
    return len(affected)
