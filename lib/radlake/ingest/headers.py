"""Describes each new file once, on a worker, as rows of the `files` table."""

import hashlib
import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import PurePosixPath
from typing import IO, Any, NamedTuple, Self

from radlake.errors import Refusal
from radlake.formats import archives, volumes
from radlake.ingest.assignments import NO_PATTERN, PersonIds, assignments_by_path
from radlake.ingest.inventory import file_of
from radlake.ingest.listing import File, is_litter, on_disk, read_file, stream_of
from radlake.ingest.rows import FileRow
from radlake.keys import NONE, digest
from radlake.readers import dicom, transforms
from radlake.readers.dicom_fields import NO_SERIES
from radlake.readers.dicom_headers import HeaderReader
from radlake.readers.personal import WITHHELD, vocabulary_of
from radlake.readers.source_options import Source
from radlake.study.study import Study

BATCH_FILES = 250
BATCH_BYTES = 2**28
NO_SUBJECT = "it has no PatientID; set one, or name the subject with a path pattern or a manifest"
OTHER_ARCHIVES = (".tar", ".tgz", ".tar.gz", ".7z", ".rar", ".zip")

_dump = partial(json.dumps, separators=(",", ":"))


@dataclass(frozen=True)
class HeaderTask:
    """Some neighbouring files of one source, as a JSON list of their rows of the listing."""

    source: str
    files: str


@dataclass(frozen=True)
class Describer:
    """Runs a `HeaderTask`.

    Attributes:
        vocabulary: The words by which the study selects series and regions.
        hash_files: False in a preview, which does not read image files to their end.
    """

    sources: dict[str, Source]
    people: PersonIds
    vocabulary: tuple[str, ...]
    hash_files: bool = True

    @classmethod
    def of(cls, study: Study, sources: dict[str, Source], people: PersonIds) -> Self:
        """Make the describer of a study."""
        patterns: list[str] = []
        for source in sources.values():
            patterns += [*source.series, *source.ignore_series, *sum(source.sequences.values(), ())]
            for name, region in (source.regions or study.drawn_regions).items():
                patterns += region.names or [name]
        return cls(sources, people, vocabulary_of(patterns))

    @cached_property
    def vocabulary_key(self) -> str:
        """Marks the descriptions from which a word was withheld: another vocabulary may need that word."""
        return digest(self.vocabulary)

    def __call__(self, task: HeaderTask) -> Iterator[FileRow]:
        """Yield a row for each file or archive member. A file that cannot be opened gets none."""
        source = self.sources[task.source]
        reader = _Reader(source, self.people, self.hash_files, HeaderReader(self.vocabulary))
        described = {}
        for listed in sorted(json.loads(task.files), key=lambda listed: listed["name"]):
            file = file_of(source, listed)
            assert file
            with suppress(OSError):
                request = _Request(listed["key"], file, listed["person_id"], listed["is_transform"])
                described[request.key] = reader.rows(request)
        for key, rows in described.items():
            withheld = any(_dump(WITHHELD)[1:-1] in row.header + row.own for row in rows)
            for row in map(reader.with_its_series, rows):
                if row.person_id in self.people.forgotten:
                    yield FileRow("forgotten", key=key, member=row.member)
                else:
                    yield replace(row, key=key, vocabulary=self.vocabulary_key if withheld else None)


class _Request(NamedTuple):
    """A file to describe, with its owner if a manifest or its path names one."""

    key: str
    file: File
    person_id: str | None
    is_transform: bool


def _row(kind: str, content: str, own: dict[str, Any] | None = None) -> FileRow:
    return FileRow(kind, content, own=_dump(own or {}))


def _useless(kind: str, reason: object) -> FileRow:
    return FileRow(kind, header=_dump({"reason": str(reason)}), problem=str(reason))


def _owned(row: FileRow, person: str | None) -> FileRow:
    """Give a file the owner that a path or a manifest names. It is then no stray, even if damaged."""
    return replace(row, person_id=person, problem=None) if person else row


@dataclass
class _Reader:
    source: Source
    people: PersonIds
    hash_files: bool
    headers: HeaderReader
    _last_header: tuple[dict[str, Any], str] = field(default=({}, "{}"))
    _series: dict[str, tuple[str, dict[str, Any]]] = field(default_factory=dict)

    def with_its_series(self, row: FileRow) -> FileRow:
        """Count a slice without a PatientID as a damaged file of its series, which then waits for it."""
        if row.problem != NO_SUBJECT or row.digest not in self._series:
            return row
        owner, header = self._series[row.digest]
        return _owned(replace(row, header=_dump(header | {"reason": NO_SUBJECT})), owner)

    def rows(self, request: _Request) -> list[FileRow]:
        file = request.file
        with stream_of(file) as stream:
            start = stream.read(dicom.PREAMBLE)
            if not start.startswith(archives.MAGIC):
                return [self._one(request, file.name, start, partial(_rest, stream, start, file.size))]
            try:
                return self._members(request, archives.Archive(stream, file.size))
            except Refusal as refusal:
                return [_owned(_useless("damaged", refusal), request.person_id)]

    def _members(self, request: _Request, archive: archives.Archive) -> list[FileRow]:
        rows = [
            replace(row, member=position)
            for position, name in enumerate(archive.names)
            if not any(map(is_litter, name.split("/")))
            for row in self._member(request, archive, position, name)
        ]
        owners = {row.person_id for row in rows} - {None}
        if len(owners) == 1:  # Its reports and damaged files must go when that person is forgotten.
            rows = [replace(row, person_id=next(iter(owners))) for row in rows]
        return rows or [_owned(_useless("other", "an empty archive"), request.person_id)]

    def _member(
        self, request: _Request, archive: archives.Archive, position: int, name: str
    ) -> Iterator[FileRow]:
        if request.person_id or not self.source.patterns:
            yield self._unpacked(request, archive, position, name)
            return
        assignments = assignments_by_path(self.source.patterns, self.source.centre, request.file.name, name)
        if not assignments:
            yield _useless("other", NO_PATTERN)
        for assignment in assignments:
            if not assignment.centre:
                yield _useless("damaged", "its pattern has no {centre}; add that, or unpack the archive")
                continue
            owner = self.people.identify(assignment.centre, assignment.subject)
            named = request._replace(person_id=owner, is_transform=assignment.role == "transform")
            row = self._unpacked(named, archive, position, name)
            stated = assignment._replace(centre=self.people.centre(assignment.centre)).dump()
            yield replace(row, assignment=stated, member_name=row.member_name or name)

    def _unpacked(self, request: _Request, archive: archives.Archive, position: int, name: str) -> FileRow:
        try:
            data = archive.read(position)
        except Refusal as refusal:
            return _owned(_useless("damaged", refusal), request.person_id)
        return self._one(request, name, data[: dicom.PREAMBLE], lambda: data)

    def _one(self, request: _Request, name: str, start: bytes, read: Callable[[], bytes]) -> FileRow:
        try:
            if dicom.is_dicom(start):
                row = self._dicom(request, name, read())
            elif request.person_id and name.lower().endswith(volumes.SUFFIXES):
                row = self._image_file(request, name, read)
            elif request.is_transform and name.lower().endswith(transforms.SUFFIXES):
                with on_disk(name, read()) as path:
                    row = _row("registration", "", {"matrix": transforms.read_transform(path).tolist()})
            else:
                row = _stray(name.lower())
        except Refusal as refusal:
            row = _useless("damaged", refusal)
        return _owned(row, request.person_id)

    def _dicom(self, request: _Request, name: str, data: bytes) -> FileRow:
        header = self.headers.read(data)
        shared, subject = header.shared, header.shared.get("subject")
        if request.person_id:  # The PatientID may be a hospital's number, behind the manifest's pseudonym.
            shared = shared | {"subject": ""}
        if request.person_id or subject:
            row = FileRow(header.kind, header.digest, self._dumped(shared), _dump(header.own))
        elif "series" in shared:
            row = replace(_useless("damaged", NO_SUBJECT), digest=shared["series"])
        else:
            row = _useless(header.kind, shared["reason"])
        owner = (
            subject and not request.person_id and self.people.identify(self.source.centre or NONE, subject)
        )
        if owner and shared["series"] != NO_SERIES:
            self._series[shared["series"]] = owner, shared
        spans = [end for found in header.personal.words.finditer(request.file.name) for end in found.span()]
        in_archive = self.source.patterns and name != request.file.name
        member_name = header.personal.words.sub(WITHHELD, name) if in_archive else None
        return replace(row, person_id=owner or None, personal=spans or None, member_name=member_name)

    def _dumped(self, header: dict[str, Any]) -> str:
        """The slices of a series mostly share their header."""
        if header != self._last_header[0]:
            self._last_header = header, _dump(header)
        return self._last_header[1]

    def _image_file(self, request: _Request, name: str, read: Callable[[], bytes]) -> FileRow:
        if not request.file.partner and (beside := volumes.DETACHED.get(PurePosixPath(name.lower()).suffix)):
            raise Refusal(
                f"its voxels need a {' or '.join(beside)} file of the same name beside it; deliver that"
            )
        nrrd = name.lower().endswith(".nrrd")
        if not (self.hash_files or nrrd):
            return _row("file", request.key + name)
        data, partner = read(), request.file.partner
        content = hashlib.sha256(data)
        content.update(read_file(partner) if partner else b"")
        if not (nrrd and b"\nSegment0_" in data[: volumes.HEADER_BYTES]):
            return _row("file", content.hexdigest())
        with on_disk(name, data) as path:
            segments = volumes.read_image_file(path, voxels=False).segments
        parts = [
            {
                "number": n,
                "name": segment.name,
                "label": segment.label,
                "digest": digest(content.hexdigest(), n),
            }
            for n, segment in enumerate(segments)
        ]
        own = {"format": "Slicer segmentation", "series": [], "instances": [], "frames": [], "parts": parts}
        return _row("structures", content.hexdigest(), own=own)


def _rest(stream: IO[bytes], start: bytes, size: int) -> bytes:
    archives.check_file_size(size)
    return start + stream.read(size)


def _stray(name: str) -> FileRow:
    if name.endswith((".dcm", ".ima")):
        return _useless(
            "damaged", "it is named like DICOM but is not: it is corrupt or empty; deliver it again"
        )
    if name.endswith(OTHER_ARCHIVES):
        return _useless("damaged", "it is not a plain zip file, or is one inside another; unpack it")
    if name.endswith(volumes.SUFFIXES):
        return _useless("other", "not DICOM; to read it, give the source an 'images' pattern or a manifest")
    return _useless("other", "not DICOM, NIfTI, NRRD or MetaImage, nor a transform where one is expected")
