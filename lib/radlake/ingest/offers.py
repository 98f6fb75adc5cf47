"""A described file, joined with what its source says about it."""

from __future__ import annotations

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from radlake import keys
from radlake.ingest.account import Item
from radlake.ingest.claims import Claim
from radlake.ingest.listing import Blob, File
from radlake.ingest.paths import Paths
from radlake.readers.source_options import Source, matches


class Entry(NamedTuple):
    """A row of `files`. Its kind may also be `absent`: named by a manifest, but not yet readable."""

    key: str
    member: int
    person_id: str | None
    kind: str
    digest: str
    header: dict[str, Any]
    own_json: str


class Identity(NamedTuple):
    """What makes a scan that scan."""

    centre: str
    subject: str
    visit: str
    sequence: str
    phase: str

    def __str__(self) -> str:
        return "/".join([self.subject, *(part for part in self[2:] if part != keys.NONE)])


@dataclass(frozen=True)
class Origin:
    """A source, with what a listing has shown about it.

    Attributes:
        key: Identifies the source from run to run.
        busy: The folders that hold a file which is still being copied.
    """

    source: Source
    key: str
    paths: Paths
    busy: set[str]

    def sequence(self, stated: str) -> str | None:
        """The label that the source's `sequences` give to a description or a stated sequence."""
        return next((name for name, known in self.source.sequences.items() if matches(stated, known)), None)


@dataclass(frozen=True, eq=False)
class Offer:
    """One file or archive member, for one use.

    Attributes:
        file: None when it has left the source, and stays on its receipt.
        receipt: Text from which the offer can be made again.
    """

    origin: Origin
    claim: Claim
    entry: Entry
    file: File | None
    receipt: str

    @property
    def source(self) -> Source:
        """The settings that apply."""
        return self.origin.source

    @property
    def blob(self) -> Blob:
        """Its bytes."""
        return Blob(self.entry.digest, self.file, self.entry.member)

    @cached_property
    def own(self) -> dict[str, Any]:
        """What its row says of this file alone."""
        parsed: dict[str, Any] = json.loads(self.entry.own_json)
        return parsed

    @cached_property
    def item(self) -> Item:
        """Its line in the account."""
        path = self.claim.name or (self.file.name if self.file else "")
        name = self.origin.paths.shown(path, self.entry.person_id)
        name = name or f"{self.claim.subject} {self.entry.header['modality']} [{self.entry.digest[:6]}]"
        receipts = frozenset([(self.origin.key, self.receipt)])
        present = self.file is not None or self.entry.kind == "absent"
        return Item(self.claim.centre, name, self.entry.person_id, receipts, present)

    @property
    def sequence(self) -> str | None:
        """The sequence that its path or row states, under the source's name for it."""
        stated = self.claim.sequence
        return stated and (self.origin.sequence(stated) or stated)

    def identity(self, sequence: str, phase: str | None = None, visit: str | None = None) -> Identity:
        """The scan that an image makes."""
        claim, source = self.claim, self.source
        visit = claim.visit or visit or source.visit or keys.NONE
        return Identity(claim.centre, claim.subject, visit, sequence, phase or source.phase or keys.NONE)

    def phases(self) -> list[tuple[str | None, int | dict[str, float | str] | None]]:
        """The named frames to take from an image; a frame of None asks for a three-dimensional one."""
        claim, named = self.claim, self.source.phases
        if claim.phase or not named:
            return [(claim.phase, named.get(claim.phase or "") if claim.frame is None else claim.frame)]
        return list(named.items())

    def is_for(self, scan: Identity) -> bool:
        """Tell whether a mask or transform belongs to a scan; what it leaves unstated, it spans."""
        claim, source = self.claim, self.source
        stated = [claim.visit or source.visit, self.sequence or source.sequence, claim.phase or source.phase]
        if source.manifest:  # A blank cell is its own row's blank, and spans nothing.
            stated[0] = stated[0] or (None if source.visit_from else keys.NONE)
            stated[2] = stated[2] or (None if source.phases else keys.NONE)
        return all(ours in (None, theirs) for ours, theirs in zip(stated, scan[2:], strict=True))
