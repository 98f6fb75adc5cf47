"""Image ingestion: brings `scans`, `regions`, `companions` and `volumes` up to date with the sources."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa

from radlake.extract.volumes import VolumeRow
from radlake.imaging.volume import Volume
from radlake.ingest.changes import LISTING, Changes
from radlake.ingest.headers import HeaderTask
from radlake.ingest.inventory import fingerprint
from radlake.ingest.rows import STAGE, PersonRow
from radlake.ingest.survey import Survey, rows_of
from radlake.ingest.task import Ingester, PersonTask
from radlake.keys import digest
from radlake.lake.reader import Lake
from radlake.lake.tasks import Block, Outputs
from radlake.lake.voxels import Address
from radlake.lake.writer import arrow_of
from radlake.stages.centres import known_centres
from radlake.stages.context import Context
from radlake.study.study import Study

_OWN_TABLES = ("files", "readings", "accepted_files", "decided", "regions", "companions", "forgotten")
_SAMPLED_PEOPLE = 3
_PERSONAL_TABLES = ("accepted_files", "scans", "regions", "companions", "deliveries", "decided")


def run(context: Context) -> None:
    """Read the headers of new files, then decide and store the scans of the people who have changed."""
    study, lake, record = context.study, context.lake, context.record
    inputs = [record.code, record.repairs, study.settings(for_key=True), fingerprint(study)]

    def stamp() -> str:
        return digest(inputs, known_centres(study, lake), lake.state(_OWN_TABLES))

    if record.stamps.get(STAGE) == stamp():
        return
    survey = _survey(study, lake)
    context.map(
        survey.unread(), HeaderTask, survey.describer, into=["files"], label="Reading headers", crashed=_later
    )
    survey.join()
    changes = Changes(survey, lake.addresses)
    ingester = Ingester(study, survey.sources, _load)
    finished = [_ingest(context, changes, people, ingester) for people in changes.groups()]
    context.account(LISTING, changes.listing_verdicts())
    if all(finished) and survey.is_settled():
        record.stamps[STAGE] = stamp()


def _ingest(context: Context, changes: Changes, people: pa.Table, ingester: Ingester) -> bool:
    """Decide and store some people's scans. Tell whether that is final for all of them."""
    returned = context.map(
        changes.tasks(people),
        PersonTask,
        partial(_work, ingester),
        into=["volumes", "readings"],
        label="Storing images and masks",
        crashed=lambda task, why: replace(ingester, load=None, excuse=why)(task),
    )
    rows = {name: arrow_of(name, returned.get(name, [])) for name in _PERSONAL_TABLES}
    whose = people["person_id"]
    for line in changes.altered(people, rows):
        context.say(f"This release reads a scan differently: {line}")
    # The accepted files go first: whatever the views show must survive its files leaving the source.
    context.publish("accepted_files", rows["accepted_files"], people=whose)
    context.publish("scans", rows["scans"], STAGE, whose)
    context.publish("regions", rows["regions"], people=whose)
    context.publish("companions", rows["companions"], people=whose)
    context.account(STAGE, rows["deliveries"], whose)
    context.append("decided", changes.decided(rows["decided"]))
    return len(rows["decided"]) == len(people)


def preview(study: Study, lake: Lake) -> tuple[pa.Table, pa.Table, dict[str, pa.Table]]:
    """Return the rows that a run would leave in `deliveries` and `scans`, judging new files by their headers.

    What only voxels can show, such as an empty mask, is left to the run. The third value tells how large
    images and regions are: it holds, by table, the rows of a few new people whose voxels were read.
    """
    survey = _survey(study, lake)
    describe = replace(survey.describer, hash_files=False)
    tasks = (HeaderTask(**task) for task in rows_of(survey.unread()))
    survey.join(arrow_of("files", (row for task in tasks for row in describe(task))))
    changes, ingester = Changes(survey, lake.addresses), Ingester(study, survey.sources, None)
    rows: dict[str, list[PersonRow]] = {"deliveries": [], "scans": []}
    sample: dict[str, list[PersonRow]] = {name: [] for name in ("scans", "regions", "companions", "readings")}
    sampled = 0
    for task in (PersonTask(**it) for people in changes.groups() for it in rows_of(changes.tasks(people))):
        before = len(rows["scans"])
        _collect(ingester(task), rows)
        if len(rows["scans"]) > before and task.readings == "[]" and sampled < _SAMPLED_PEOPLE:
            _collect(replace(ingester, load=_load)(task), sample)
            sampled += 1
    judged, scans = (changes.merged(name, arrow_of(name, rows[name])) for name in ("deliveries", "scans"))
    strays = changes.listing_verdicts(deliveries=judged, scans=scans)
    deliveries = pa.concat_tables([arrow_of("deliveries", part) for part in (judged, strays)])
    return deliveries, arrow_of("scans", scans), {name: arrow_of(name, sample[name]) for name in sample}


def _collect(rows: Iterable[PersonRow], tables: dict[str, list[PersonRow]]) -> None:
    for row in rows:
        if row.table in tables:
            tables[row.table].append(row)


def _survey(study: Study, lake: Lake) -> Survey:
    return Survey(study, lake.arrow, known_centres(study, lake), lake.forgotten())


def _load(address: dict[str, Any]) -> Volume:
    return Address(**address).load()


def _work(ingester: Ingester, task: PersonTask) -> Outputs:
    """A block is written at once, so a worker holds one encoded volume at a time."""
    return (Block(row.table, [row]) if isinstance(row, VolumeRow) else row for row in ingester(task))


def _later(task: HeaderTask, why: str) -> Iterable[Block]:
    """Files that get no description wait, and the next run tries them again."""
    return ()
