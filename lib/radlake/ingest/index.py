"""Describes each new file once, on a worker, as rows of the `files` table."""

import hashlib
import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import PurePosixPath
from typing import IO, Any, NamedTuple

from radlake.errors import Refusal
from radlake.ingest.claims import claims_by_path
from radlake.ingest.listing import PLAIN, File, is_litter, on_disk, read_file, stream_of
from radlake.keys import digest, person_id
from radlake.readers import archives, dicom, transforms, volumes
from radlake.readers.dicom_headers import HeaderReader
from radlake.readers.source_options import Source

BATCH_FILES = 250
BATCH_BYTES = 2**28
OTHER_ARCHIVES = (".tar", ".tgz", ".tar.gz", ".7z", ".rar", ".zip")

Row = dict[str, Any]


class Request(NamedTuple):
    """A file to describe, with its owner if a manifest or its path names one."""

    key: str
    file: File
    person_id: str | None
    is_transform: bool = False


@dataclass(frozen=True)
class Batch:
    """One task: some files of one source."""

    source: Source
    requests: list[Request]


def batches(source: Source, requests: list[Request]) -> Iterator[Batch]:
    """Split a source's new files into tasks, keeping neighbours together."""
    start = size = 0
    for end, request in enumerate(requests, start=1):
        size += request.file.size
        if end - start == BATCH_FILES or size > BATCH_BYTES or end == len(requests):
            yield Batch(source, requests[start:end])
            start, size = end, 0


def describe(batch: Batch, *, forgotten: set[str], hash_files: bool = True) -> Iterator[Row]:
    """Yield a row for each file or archive member. A file that cannot be opened gets none, and is retried."""
    describer = _Describer(batch.source, hash_files)
    for request in batch.requests:
        with suppress(OSError):
            for row in describer.rows(request):
                kept = {"kind": "forgotten"} if row["person_id"] in forgotten else row
                yield kept | {"key": request.key, "member": row["member"]}


def _row(kind: str, content: str = "", header: Row | None = None, own: Row | None = None) -> Row:
    dump = partial(json.dumps, separators=(",", ":"))
    return {"kind": kind, "digest": content, "header": dump(header or {}), "own": dump(own or {})}


def _useless(kind: str, reason: object) -> Row:
    return _row(kind, header={"reason": str(reason)})


@dataclass
class _Describer:
    source: Source
    hash_files: bool
    headers: HeaderReader = field(default_factory=HeaderReader)

    def rows(self, request: Request) -> list[Row]:
        file = request.file
        with stream_of(file) as stream:
            start = stream.read(dicom.PREAMBLE)
            if not start.startswith(archives.MAGIC):
                row = self._one(request, file.name, start, partial(_rest, stream, start, file.size))
                return [row | {"member": PLAIN}]
            try:
                return self._members(request, archives.Archive(stream, file.size))
            except Refusal as refusal:
                return [_useless("damaged", refusal) | {"member": PLAIN, "person_id": request.person_id}]

    def _members(self, request: Request, archive: archives.Archive) -> list[Row]:
        rows = [
            self._member(request, archive, position, name) | {"member": position}
            for position, name in enumerate(archive.names)
            if not any(map(is_litter, name.split("/")))
        ]
        owners = {row["person_id"] for row in rows} - {None}
        if len(owners) == 1:  # Its reports and damaged files must go when that person is forgotten.
            rows = [row | {"person_id": next(iter(owners))} for row in rows]
        return rows or [
            _useless("other", "an empty archive") | {"member": PLAIN, "person_id": request.person_id}
        ]

    def _member(self, request: Request, archive: archives.Archive, position: int, name: str) -> Row:
        if self.source.patterns and not request.person_id:
            claims = claims_by_path(self.source, request.file.name, name)
            if not claims:
                return _useless("other", "it matches no path pattern") | {"person_id": None}
            owner = person_id(claims[0].centre, claims[0].subject)
            request = request._replace(person_id=owner, is_transform=claims[0].role == "transform")
        try:
            data = archive.read(position)
        except Refusal as refusal:
            return _useless("damaged", refusal) | {"person_id": request.person_id}
        row = self._one(request, name, data[: dicom.PREAMBLE], lambda: data)
        if self.source.patterns:
            row["own"] = json.dumps(json.loads(row["own"]) | {"name": name})
        return row

    def _one(self, request: Request, name: str, start: bytes, read: Callable[[], bytes]) -> Row:
        try:
            if dicom.is_dicom(start):
                row = self._dicom(request, read())
            elif request.person_id and name.lower().endswith(volumes.SUFFIXES):
                row = self._image_file(request, name, read)
            elif request.is_transform and name.lower().endswith(transforms.SUFFIXES):
                with on_disk(name, read()) as path:
                    row = _row("registration", own={"matrix": transforms.read_transform(path).tolist()})
            else:
                row = _stray(name.lower())
        except Refusal as refusal:
            row = _useless("damaged", refusal)
        return {"person_id": request.person_id} | row

    def _dicom(self, request: Request, data: bytes) -> Row:
        header = self.headers.read(data)
        own, subject = header.own, header.shared.get("subject")
        if spans := [found.span() for found in header.personal.finditer(request.file.name)]:
            own = own | {"personal": spans}
        if request.person_id:  # The PatientID may be a hospital's number, behind the manifest's pseudonym.
            return _row(header.kind, header.digest, header.shared | {"subject": ""}, own)
        if subject:
            owner = person_id(self.source.centre or "", subject)
            return _row(header.kind, header.digest, header.shared, own) | {"person_id": owner}
        if "series" in header.shared:
            return _row("damaged", "", {"reason": "it has no PatientID; set one, or use a manifest"}, own)
        return _row(header.kind, "", header.shared, own)

    def _image_file(self, request: Request, name: str, read: Callable[[], bytes]) -> Row:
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


def _stray(name: str) -> Row:
    if name.endswith((".dcm", ".ima")):
        return _useless(
            "damaged", "it is named like DICOM but is not: it is corrupt or empty; deliver it again"
        )
    if name.endswith(OTHER_ARCHIVES):
        return _useless("damaged", "it is not a plain zip file, or is one inside another; unpack it")
    if name.endswith(volumes.SUFFIXES):
        return _useless("other", "not DICOM; to read it, give the source an 'images' pattern or a manifest")
    return _useless("other", "not DICOM, NIfTI, NRRD or MetaImage, nor a transform where one is expected")
