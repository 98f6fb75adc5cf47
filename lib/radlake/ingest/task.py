"""The work on one person: joins their files with the settings, decides, and reads the voxels that are new."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

from radlake.errors import Refusal
from radlake.formats.volumes import read_image_file
from radlake.imaging.volume import Volume
from radlake.ingest.assignments import Assignment
from radlake.ingest.deliveries import Contents, Delivery
from radlake.ingest.inventory import file_of
from radlake.ingest.listing import PLAIN, Opener
from radlake.ingest.person import decide
from radlake.ingest.readings import Readings
from radlake.ingest.rows import AcceptedFile, Decided, PersonRow, Reading
from radlake.keys import NONE
from radlake.readers.source_options import Source
from radlake.study.study import Study


@dataclass(frozen=True)
class PersonTask:
    """All that is known of one person. Each text is a JSON list.

    Attributes:
        is_new: This version of the readers has not decided them before.
        files: Their rows of the listing and their departed files, each with its description.
        headers: The number by which `files` refers to each distinct header, and that header.
        readings: Their rows of `readings`.
        in_use: The scan, use and key of each volume that the lake shows of them.
        addresses: The key and address of each of their stored volumes.
    """

    person_id: str
    is_new: bool
    files: str
    headers: str
    readings: str
    in_use: str
    addresses: str


@dataclass(frozen=True)
class Ingester:
    """Runs a `PersonTask`.

    Attributes:
        load: Reads the volume at an address. A preview has None: it reads no voxels.
        excuse: With no `load`, why whatever has yet to be read is refused.
    """

    study: Study
    sources: dict[str, Source]
    load: Callable[[dict[str, Any]], Volume] | None
    excuse: str | None = None

    def __call__(self, task: PersonTask) -> Iterator[PersonRow]:
        """Yield the person's new volumes and readings, then all their other rows."""
        rows = sorted(json.loads(task.files), key=_order)
        headers = {number: json.loads(header) for number, header in json.loads(task.headers) if header}
        deliveries = self._deliveries(task.person_id, rows, headers)
        # The files of a source that the study no longer lists stay accepted, for its return.
        dormant = {_accepted(task.person_id, row) for row in rows if row["source"] not in self.sources}
        with Readings(
            task.person_id,
            [Reading(**row) for row in json.loads(task.readings)],
            {(scan, use): key for scan, use, key in json.loads(task.in_use)},
            dict(json.loads(task.addresses)),
            self.load,
            is_new=task.is_new,
            excuse=self.excuse,
        ) as readings:
            person = decide(
                self.study,
                deliveries if self.load or self.excuse else list(map(_header_checked, deliveries)),
                readings,
            )
            yield from readings.rows()
        yield from sorted(
            dormant | person.account.accepted({one.record for one in deliveries if one.accepted})
        )
        yield from chain(person.scans, person.regions, person.companions, person.account.rows())
        if not readings.must_retry:
            yield Decided(task.person_id)

    def _deliveries(self, person: str, rows: list[dict[str, Any]], headers: dict[int, Any]) -> list[Delivery]:
        """Return the files that are there, those that have departed, and those that are awaited."""
        deliveries: dict[AcceptedFile, Delivery] = {}
        awaited, unfilled = [], defaultdict(list)
        rows = [row for row in rows if row["source"] in self.sources]
        for row in (row for row in rows if row["reason"]):
            awaited.append(self._delivery(person, row, Contents("absent", "", {"reason": row["reason"]})))
            if row["size"] is None:
                stated = Assignment.load(row["assignment"])
                unfilled[row["source"], _row_of(stated)].append(stated)
        for row in (row for row in rows if row["kind"] and not row["reason"]):
            contents = Contents(row["kind"], row["digest"], headers[row["header"]], row["own"])
            delivery = self._delivery(person, row, contents)
            # A manifest row that outlives its file still gives the file its other columns.
            restated = (
                unfilled.get((row["source"], _row_of(delivery.assignment)), ()) if row["departed"] else ()
            )
            strict = delivery.assignment.strict
            updated = [
                row | {"assignment": assignment._replace(strict=strict).dump()} for assignment in restated
            ]
            for one in [self._delivery(person, each, contents) for each in updated] or [delivery]:
                deliveries.setdefault(one.record, one)
        kept = {(one.record.source, one.assignment.cell) for one in deliveries.values() if not one.file}
        return [
            *deliveries.values(),
            *(one for one in awaited if (one.record.source, one.assignment.cell) not in kept),
        ]

    def _delivery(self, person: str, row: dict[str, Any], contents: Contents) -> Delivery:
        source = self.sources[row["source"]]
        if row["assignment"]:
            assignment = Assignment.load(row["assignment"])
            assignment = assignment._replace(strict=assignment.strict and row["member"] == PLAIN)
        else:
            assignment = Assignment(source.centre or NONE, contents.header["subject"], "image")
        named = row["assignment"] and (contents.kind != "image" or assignment.strict)
        record = _accepted(person, row if named else row | {"path": ""})
        file = None if row["reason"] else file_of(source, row)
        return Delivery(source, assignment, contents, file, record, row["path"], row["accepted"], row["busy"])


def _order(row: dict[str, Any]) -> tuple[Any, ...]:
    return row["departed"], row["source"], row["name"] or row["key"], row["member"], row["assignment"]


def _accepted(person: str, row: dict[str, Any]) -> AcceptedFile:
    return AcceptedFile(
        person, row["source"], row["key"] or "", row["member"], row["anchor"], row["assignment"], row["path"]
    )


def _row_of(assignment: Assignment) -> Assignment:
    """Leave out what a manifest's other columns say, and what depends on the file being there."""
    return assignment._replace(strict=False, attributes=None)


def _header_checked(delivery: Delivery) -> Delivery:
    """Open the header of an image file that a preview has not hashed, which is how it marks a new one."""
    if delivery.contents.kind != "file" or not delivery.contents.digest.startswith(delivery.record.key):
        return delivery
    try:
        with suppress(OSError), Opener() as opener, opener.path(delivery.blob) as path:
            read_image_file(path, transform=delivery.source.nifti_transform, voxels=False)
    except Refusal as refusal:
        return replace(
            delivery, contents=delivery.contents._replace(kind="damaged", header={"reason": str(refusal)})
        )
    return delivery
