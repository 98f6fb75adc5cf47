"""Lists the sources as one Arrow table, with a row for each use of each file."""

import hashlib
import json
import re
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import PurePosixPath
from typing import Any, NamedTuple

import pyarrow as pa

from radlake.errors import Refusal
from radlake.ingest.assignments import NO_PATTERN, Assignment, PersonIds, assignments_by_path
from radlake.ingest.listing import File, list_files
from radlake.ingest.manifests import read_manifest
from radlake.ingest.rows import Status, Verdict
from radlake.keys import KEY_LENGTH, NONE, digest
from radlake.readers.source_options import Source
from radlake.study.study import Study

_UNFINISHED = (".part", ".partial", ".filepart", ".crdownload", ".tmp")
_RSYNC = re.compile(r"\..+\.[a-z0-9]{6}")
ROWS_AT_ONCE = 20_000

Held = Callable[[str], list[str]]
"""Gives the people of whom the lake has accepted files from a source, by that source's key."""


class Listed(NamedTuple):
    """A row of the listing: a file to read, or one with a `status` and a `reason` why it is not read.

    Attributes:
        size: None if the file is not there.
        file: The whole `File` as JSON, unless it is simply `name` within the source's folder.
        partner: The name of the file that holds this header's voxels.
        key: Its rows in `files`.
        anchor: Identifies the file whatever the patterns or the manifest say of it; None if `key` does.
        assignment: What they say of it, as JSON.
    """

    source: str
    name: str
    size: int | None = None
    modified_ns: int | None = None
    file: str | None = None
    partner: str | None = None
    key: str | None = None
    anchor: str | None = None
    person_id: str | None = None
    assignment: str | None = None
    status: Status | None = None
    reason: str | None = None


_SCHEMA = pa.schema(
    (name, pa.int64() if name in ("size", "modified_ns") else pa.string()) for name in Listed._fields
)


def table_of(rows: Iterable[tuple[Any, ...]], schema: pa.Schema) -> pa.Table:
    """Fill an Arrow table without holding more than a batch of its rows as Python objects."""
    rows, batches = iter(rows), []
    while some := list(islice(rows, ROWS_AT_ONCE)):
        batches.append(pa.record_batch(list(zip(*some, strict=True)), schema=schema))
    return pa.Table.from_batches(batches, schema)


def file_of(source: Source, row: dict[str, Any]) -> File | None:
    """Return the file that a row of the listing stands for, if it is there."""
    if row["file"]:
        *fields, partner = json.loads(row["file"])
        return File._make([*fields, partner and File(*partner)])
    if row["size"] is None:
        return None
    return File(f"{source.location}/{row['name']}", row["name"], row["size"], row["modified_ns"])


def keyed_sources(study: Study, people: PersonIds) -> dict[str, Source]:
    """Identify sources from run to run: by centre and name, and if two share those, by what they take."""
    shared = Counter((source.centre, source.name) for source in study.image_sources)
    sources = {}
    for source in study.image_sources:
        taken = source.patterns, source.modality, source.series, source.sequence, source.visit, source.phase
        key = digest(source.centre, source.name, shared[source.centre, source.name] > 1 and taken)
        sources[key] = source.model_copy(update={"centre": source.centre and people.centre(source.centre)})
    return sources


@dataclass
class Inventory:
    """What the sources hold now.

    Attributes:
        verdicts: By source, what is wrong with the source itself or with a row of its manifest.
        settled_ns: By source, the time after which a change means that copying may still go on.
    """

    table: pa.Table
    verdicts: dict[str, list[Verdict]]
    settled_ns: dict[str, float]

    @classmethod
    def of(cls, sources: dict[str, Source], study: Study, people: PersonIds, held: Held) -> "Inventory":
        """List every source."""
        listers = [_Lister(key, source, study, people, held) for key, source in sources.items()]
        return cls(
            table_of((row for lister in listers for row in lister.rows()), _SCHEMA),
            {lister.key: lister.verdicts for lister in listers},
            {lister.key: lister.settled_ns for lister in listers},
        )


def fingerprint(study: Study) -> str:
    """Hash the name, size and time of every file of the sources, holding none of them in memory."""
    total = hashlib.sha256()
    for source in study.image_sources:
        unreadable: list[str] = []
        try:
            found = (
                read_manifest(source, study)[0]
                if source.manifest
                else list_files(source.location, study.lake, unreadable)
            )
            for each in found:
                total.update(
                    (each.stamp if isinstance(each, File) else repr(each)).encode(errors="surrogateescape")
                )
        except (OSError, Refusal) as error:
            unreadable.append(str(error))
        total.update(ascii(unreadable).encode())
    return total.hexdigest()


class _Lister:
    def __init__(self, key: str, source: Source, study: Study, people: PersonIds, held: Held) -> None:
        self.key, self.source, self.study, self.people, self._held = key, source, study, people, held
        self._imaged: set[str | None] = set()
        self._without_centre: list[tuple[File, Assignment]] = []
        self.verdicts: list[Verdict] = []
        self.settled_ns = time.time_ns() - source.settle_minutes * 60e9
        self._folder, self._patterns = source.location, source.patterns
        self._last: tuple[Assignment, str, str] | None = None

    def rows(self) -> Iterator[Listed]:
        try:
            yield from self._manifest() if self.source.manifest else self._files()
        except Refusal as refusal:
            reason = f"{refusal}. What it delivered earlier stays in the lake"
            self.verdicts.append(
                Verdict(self.source.centre or NONE, self.source.name, "refused", reason, None)
            )

    def _files(self) -> Iterator[Listed]:
        unreadable: list[str] = []
        try:
            for file in list_files(self._folder, self.study.lake, unreadable):
                if self._patterns and not _in_transit(file.name):
                    yield from self._matched(file)
                else:
                    yield self._row(file)
        except OSError as error:
            cause = "is not there" if isinstance(error, FileNotFoundError) else "cannot be read"
            raise Refusal(f"the folder {cause}; check its path, permissions and connection") from None
        yield from self._placed_by_their_images()
        for name in map(_printable, unreadable):
            reason = "it cannot be read; check its permissions or, if it is a link, that its target is there"
            yield Listed(self.key, name, status="refused", reason=reason)

    def _matched(self, file: File) -> Iterator[Listed]:
        anchor = _hash(file.stamp)
        assignments = assignments_by_path(self._patterns, self.source.centre, _printable(file.name))
        for assignment in assignments:
            if not assignment.centre:
                self._without_centre.append((file, assignment))
                continue
            yield (row := self._row(file, assignment, anchor))
            if assignment.role == "image":
                self._imaged.add(row.person_id)
        if not assignments and file.name.lower().endswith(".zip"):
            yield self._row(file, None, anchor, digest(self._patterns))
        elif not assignments:
            yield self._row(file, None, anchor)._replace(key=None, status="ignored", reason=NO_PATTERN)

    def _placed_by_their_images(self) -> Iterator[Listed]:
        """Give each file whose pattern has no {centre} to the centre with an image of its subject."""
        imaged = self._imaged.union(self._held(self.key) if self._without_centre else ())
        for file, assignment in self._without_centre:
            anchor = _hash(file.stamp)
            match self.people.centres_with(assignment.subject, imaged):
                case [centre]:
                    yield self._row(file, assignment._replace(centre=centre), anchor)
                case []:
                    reason = "no image of its subject shows its centre; deliver one, outside any zip file"
                    yield Listed(self.key, _printable(file.name), status="waiting", reason=reason)
                case centres:
                    reason = (
                        f"{' and '.join(centres)} use its subject's identifier; put {{centre}} in its path"
                    )
                    yield self._row(file, None, anchor)._replace(key=None, status="refused", reason=reason)

    def _manifest(self) -> Iterator[Listed]:
        rows, repairs = read_manifest(self.source, self.study)
        centres = set()
        for row in rows:
            centre = self.people.centre(row.centre or NONE)
            person = row.subject and self.people.identify(row.centre or NONE, row.subject)
            if row.problem and person not in self.people.forgotten:
                name = f"{PurePosixPath(self.source.location).name} row {row.number}"
                self.verdicts.append(Verdict(centre, name, "refused", row.problem, person))
            for assignment, name, file in row.files:
                if file:
                    centres.add(centre)
                    yield self._row(file, assignment, _hash(f"{assignment.row}|{file.stamp}"))
                else:
                    reason = "the manifest names it, but it is not there; deliver it"
                    absent = Listed(self.key, name, status="waiting", reason=reason)
                    yield absent._replace(
                        person_id=person, assignment=assignment._replace(centre=centre).dump()
                    )
        for centre in sorted(centres) if repairs else ():
            self.verdicts.append(Verdict(centre, self.source.name, "accepted", "; ".join(repairs), None))

    def _row(
        self, file: File, assignment: Assignment | None = None, anchor: str | None = None, patterns: str = ""
    ) -> Listed:
        name = _printable(file.name)
        whole = None if not file.partner and file.location == f"{self._folder}/{name}" else json.dumps(file)
        partner = file.partner and _printable(file.partner.name)
        person = stated = None
        if assignment:
            person, stated = self._stated(assignment)
        is_transform = bool(assignment and assignment.role == "transform")
        # Stored rows of `files` and `accepted_files` depend on this text.
        key = _hash(f"1|{self.key}|{person}|{is_transform}|{patterns}|{file.stamp}")
        row = Listed(self.key, name, file.size, file.modified_ns, whole, partner, key, anchor, person, stated)
        if _in_transit(name) or (self.source.settle_minutes and file.modified_ns > self.settled_ns):
            return row._replace(key=None, status="waiting", reason="it is still being copied")
        return row

    def _stated(self, assignment: Assignment) -> tuple[str, str]:
        """Return a file's owner and its assignment as JSON, which the slices of a folder share."""
        if self._last is None or self._last[0] != assignment:
            person = self.people.identify(assignment.centre, assignment.subject)
            stated = assignment._replace(centre=self.people.centre(assignment.centre)).dump()
            self._last = assignment, person, stated
        return self._last[1:]


def _in_transit(path: str) -> bool:
    """Recognise the names that rsync, SFTP clients and browsers give a file until it is whole."""
    name = path.rpartition("/")[2].lower()
    return name.endswith(_UNFINISHED) or _RSYNC.fullmatch(name) is not None


def _printable(name: str) -> str:
    """Arrow holds only UTF-8. Each stray byte becomes one question mark, so positions in the name stay."""
    return name.encode(errors="replace").decode()


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()[:KEY_LENGTH]
