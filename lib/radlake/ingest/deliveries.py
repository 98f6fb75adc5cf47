"""A described file, joined with what its source says about it."""

from __future__ import annotations

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from radlake import keys
from radlake.ingest.account import Item
from radlake.ingest.assignments import Assignment
from radlake.ingest.listing import PLAIN, Blob, File
from radlake.ingest.rows import AcceptedFile
from radlake.readers.source_options import Source


class Contents(NamedTuple):
    """What `files` says of a file. Its kind may also be `absent`: expected, but not yet readable."""

    kind: str
    digest: str
    header: dict[str, Any]
    own_json: str = "{}"


class Identity(NamedTuple):
    """What makes a scan that scan."""

    centre: str
    subject: str
    visit: str
    sequence: str
    phase: str

    def __str__(self) -> str:
        return "/".join([self.subject, *(part for part in self[2:] if part != keys.NONE)])

    @property
    def scan_id(self) -> str:
        """Its hash."""
        return keys.scan_id(*self)


@dataclass(frozen=True, eq=False)
class Delivery:
    """One file or archive member, for one use.

    Attributes:
        source: The settings that apply.
        file: None when it was accepted and has left the source.
        record: The row that keeps it in the study once it is accepted.
        path: Its path without personal words. A slice goes by its folder or archive.
        accepted: An earlier run accepted it.
        busy: Its folder is still being filled.
    """

    source: Source
    assignment: Assignment
    contents: Contents
    file: File | None
    record: AcceptedFile
    path: str
    accepted: bool
    busy: bool

    @property
    def person_id(self) -> str:
        """Whose it is."""
        return self.record.person_id

    @property
    def folder(self) -> str:
        """Its folder or archive, without personal words."""
        return self.path.rpartition("/")[0] if self.record.member == PLAIN else self.path

    @property
    def blob(self) -> Blob:
        """Its bytes."""
        return Blob(self.contents.digest, self.file, self.record.member)

    @cached_property
    def own(self) -> dict[str, Any]:
        """What its row says of this file alone."""
        parsed: dict[str, Any] = json.loads(self.contents.own_json)
        return parsed

    @cached_property
    def item(self) -> Item:
        """Its line in the account."""
        kind = self.contents.header.get("modality", "file")
        name = self.path.rstrip("/") or f"{self.assignment.subject} {kind} [{self.contents.digest[:6]}]"
        present = self.file is not None or self.contents.kind == "absent"
        return Item(self.assignment.centre, name, self.person_id, frozenset([self.record]), present)

    @property
    def sequence(self) -> str | None:
        """The sequence that its path or row states, under the source's name for it."""
        stated = self.assignment.sequence
        return stated and (self.source.sequence_for(stated) or stated)

    def identity(self, sequence: str, phase: str | None = None, visit: str | None = None) -> Identity:
        """The scan that an image makes."""
        assignment, source = self.assignment, self.source
        visit = assignment.visit or visit or source.visit or keys.NONE
        return Identity(
            assignment.centre, assignment.subject, visit, sequence, phase or source.phase or keys.NONE
        )

    def phases(self) -> list[tuple[str | None, int | dict[str, float | str] | None]]:
        """The named frames to take from an image; a frame of None asks for a three-dimensional one."""
        assignment, named = self.assignment, self.source.phases
        if assignment.phase or not named:
            return [
                (
                    assignment.phase,
                    named.get(assignment.phase or "") if assignment.frame is None else assignment.frame,
                )
            ]
        return list(named.items())

    def is_for(self, scan: Identity) -> bool:
        """Tell whether a mask or transform belongs to a scan; what it leaves unstated, it spans."""
        assignment, source = self.assignment, self.source
        stated = [
            assignment.visit or source.visit,
            self.sequence or source.sequence,
            assignment.phase or source.phase,
        ]
        if source.manifest:  # A blank cell is its own row's blank, and spans nothing.
            stated[0] = stated[0] or (None if source.visit_from else keys.NONE)
            stated[2] = stated[2] or (None if source.phases else keys.NONE)
        return all(ours in (None, theirs) for ours, theirs in zip(stated, scan[2:], strict=True))
