"""Lists one source, and joins its files with their descriptions and with the receipts of earlier runs."""

import hashlib
import json
import re
import time
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import PurePosixPath
from typing import Any

from radlake.errors import Refusal
from radlake.ingest.account import Account, Item, Status
from radlake.ingest.claims import Claim, claims_by_path
from radlake.ingest.index import Request
from radlake.ingest.listing import PLAIN, File, changed_since, list_files
from radlake.ingest.manifests import read_manifest
from radlake.ingest.offers import Entry, Offer, Origin
from radlake.ingest.paths import FORGOTTEN, Paths
from radlake.keys import KEY_LENGTH, NONE, digest, person_id
from radlake.readers.source_options import Source
from radlake.study.study import Study

ALGORITHM = 1
IN_TRANSIT = re.compile(
    r"\.(part|partial|filepart|crdownload|tmp)$|(^|/)\.[^/]+\.[a-z0-9]{6}$", re.IGNORECASE
)
"""The names that rsync, SFTP clients and browsers give a file until it is whole."""
UNREADABLE = (
    "it could not be opened, or changed while it was read; check its permissions. The next run tries again"
)

Index = dict[str, list[Entry]]


def source_keys(sources: Sequence[Source]) -> list[str]:
    """Identify sources from run to run: by centre and name, and if two share those, by what they take."""
    shared = Counter((source.centre, source.name) for source in sources)
    return [
        digest(source.centre, source.name, shared[source.centre, source.name] > 1 and _taken(source))
        for source in sources
    ]


def _taken(source: Source) -> object:
    return source.patterns, source.modality, source.series, source.sequence, source.visit, source.phase


def index_of(rows: Iterable[dict[str, Any]]) -> Index:
    """Arrange rows of `files` by key, parsing the tags of each series once."""
    parse = cache(json.loads)
    index: Index = defaultdict(list)
    for row in rows:
        header = parse(row.get("header") or "{}")
        fields = (row.get("person_id"), row["kind"], row.get("digest") or "", header, row.get("own") or "{}")
        index[row["key"]].append(Entry(row["key"], row["member"], *fields))
    return {key: sorted(entries, key=lambda entry: entry.member) for key, entries in index.items()}


class Inventory:
    """What one source holds tonight.

    Attributes:
        account: The verdicts on what can never become a scan: stray files, bad rows, a missing folder.
    """

    def __init__(self, source: Source, key: str, study: Study, forgotten: set[str]) -> None:
        self.origin = Origin(source, key, Paths(forgotten), set())
        self.account = Account()
        self._centre = source.centre or NONE
        self._wanted: list[tuple[Request, Claim | None]] = []
        self._absent: list[tuple[Claim, str]] = []
        self._bare_rows: dict[Claim, list[dict[str, str] | None]] = defaultdict(list)
        self._strays: list[tuple[str, Status, str]] = []
        self._listed: set[str] = set()
        self._settled_ns = time.time_ns() - source.settle_minutes * 60e9
        try:
            self._read_manifest(study) if source.manifest else self._read_folder(study.lake)
        except Refusal as refusal:
            self._report("refused", f"{refusal}. What it delivered earlier stays in the lake")

    @property
    def requests(self) -> list[Request]:
        """The files that need a description."""
        return list({request.key: request for request, _ in self._wanted}.values())

    def offers(self, index: Index, receipts: Iterable[str]) -> list[Offer]:
        """Return the files that are there, then the accepted ones that no longer are."""
        self._note_busy_folders()
        present = [offer for request, claim in self._wanted for offer in self._present(request, claim, index)]
        made = {offer.receipt for offer in present}
        kept = [
            offer
            for receipt in sorted(receipts)
            if receipt not in made
            for offer in self._kept(receipt, index)
        ]
        staying = {(offer.claim.subject, offer.claim.cell) for offer in kept}
        absent = [
            Offer(
                self.origin,
                claim,
                Entry("", PLAIN, _owner(claim), "absent", "", {"reason": why}, "{}"),
                None,
                "",
            )
            for claim, why in self._absent
            if (claim.subject, claim.cell) not in staying
        ]
        self._report_strays(found=bool(present or kept or absent))
        return [*present, *kept, *absent]

    def restated(self, receipt: str) -> list[str]:
        """Give a receipt whose file has gone the cells of its manifest rows, if those are still there."""
        if not (self._bare_rows and receipt.startswith("[")):
            return [receipt]
        key, member, fields = json.loads(receipt)
        claim = Claim(*fields)
        rows = self._bare_rows.get(_row_of(claim), ())
        return [json.dumps([key, member, claim._replace(attributes=cells)]) for cells in rows] or [receipt]

    def is_void(self, receipt: str) -> bool:
        """Tell whether a receipt's file is still there, so that tonight's patterns or rows speak for it."""
        return receipt.startswith("[") and Claim(*json.loads(receipt)[2]).anchor in self._listed

    def _read_folder(self, lake: str) -> None:
        source = self.origin.source
        try:
            files, unreadable = list_files(source.location, skip=lake)
        except OSError as error:
            cause = "is not there" if isinstance(error, FileNotFoundError) else "cannot be read"
            raise Refusal(f"the folder {cause}; check its path, permissions and connection") from None
        self._strays += [(name, "refused", "it cannot be read; check its permissions") for name in unreadable]
        for file in files:
            if IN_TRANSIT.search(file.name):
                self._hold(file, None)
            elif not source.patterns:
                self._want(file, None)
            else:
                self._match(file)

    def _match(self, file: File) -> None:
        self._listed.add(anchor := _hash(file.stamp))
        claims = claims_by_path(self.origin.source, file.name)
        for claim in claims:
            self._want(file, claim._replace(anchor=anchor))
        if not claims and file.name.lower().endswith(".zip"):
            self._want(file, None, digest(self.origin.source.patterns))
        elif not claims:
            self._strays.append((file.name, "ignored", "it matches no path pattern"))

    def _read_manifest(self, study: Study) -> None:
        source, paths = self.origin.source, self.origin.paths
        rows, repairs = read_manifest(source, study)
        for row in rows:
            person = row.subject and person_id(row.centre or NONE, row.subject)
            if paths.is_forgotten(person):
                continue
            if row.problem:
                name = f"{PurePosixPath(source.location).name} row {row.number}"
                self.account.record(Item(row.centre or NONE, name, person), "refused", row.problem)
            for claim, file in row.files:
                if file is None:
                    self._bare_rows[_row_of(claim)].append(claim.attributes)
                    self._absent.append((claim, "the manifest names it, but it is not there; deliver it"))
                elif IN_TRANSIT.search(file.name):
                    self._hold(file, claim)
                else:
                    self._listed.add(anchor := _hash(f"{claim.row}|{file.stamp}"))
                    self._want(file, claim._replace(anchor=anchor))
        for centre in {claim.centre for _, claim in self._wanted if claim} if repairs else ():
            self.account.record(Item(centre, source.name, None), "accepted", "; ".join(repairs))

    def _want(self, file: File, claim: Claim | None, settings: str = "") -> None:
        person = claim and _owner(claim)
        if claim and person:
            self.origin.paths.learn(file.name, claim.centre, person)
        if self.origin.paths.is_forgotten(person):
            return
        if self.origin.source.settle_minutes and file.modified_ns > self._settled_ns:
            self._hold(file, claim)
            return
        is_transform = bool(claim and claim.role == "transform")
        key = _hash(f"{ALGORITHM}|{self.origin.key}|{person}|{is_transform}|{settings}|{file.stamp}")
        self._wanted.append((Request(key, file, person, is_transform), claim))

    def _hold(self, file: File, claim: Claim | None, reason: str = "it is still being copied") -> None:
        self.origin.busy.add(file.name.rpartition("/")[0])
        if claim:
            self._absent.append((claim, reason))
        else:
            self._strays.append((file.name, "waiting", reason))

    def _note_busy_folders(self) -> None:
        """Reading the headers takes a while, in which a folder that is being filled changes."""
        files = (request.file for request, _ in self._wanted)
        folders = {(file.name.rpartition("/")[0], file.location.rpartition("/")[0]) for file in files}
        self.origin.busy.update(name for name, folder in folders if changed_since(folder, self._settled_ns))

    def _present(self, request: Request, claim: Claim | None, index: Index) -> Iterator[Offer]:
        file, paths = request.file, self.origin.paths
        if request.key not in index:
            self._hold(file, claim, UNREADABLE)
        for entry in index.get(request.key, ()):
            if '"personal"' in entry.own_json:
                paths.withhold(file.name, json.loads(entry.own_json).get("personal", ()))
                claim = claim and claim._replace(name=paths.impersonal(claim.name))
            if entry.kind == "forgotten" or paths.is_forgotten(entry.person_id):
                paths.learn(f"{file.name}/", self._centre, FORGOTTEN)
                continue
            claims = self._claims(file, claim, entry)
            for one in claims:
                paths.learn(
                    file.name if entry.member == PLAIN else f"{file.name}/", one.centre, entry.person_id or ""
                )
                receipt = (
                    json.dumps([entry.key, entry.member, one]) if one.name else f"{entry.key}:{entry.member}"
                )
                yield Offer(self.origin, one, entry, file, receipt)
            if not claims:
                status: Status = "refused" if entry.kind == "damaged" else "ignored"
                within = "" if entry.member == PLAIN else "a file inside it: "
                self._strays.append((file.name, status, within + entry.header["reason"]))

    def _claims(self, file: File, claim: Claim | None, entry: Entry) -> list[Claim]:
        if claim:
            return [claim if entry.member == PLAIN else claim._replace(strict=False)]
        if self.origin.source.patterns and (member := json.loads(entry.own_json).get("name")):
            found = claims_by_path(self.origin.source, file.name, member)
            return [one._replace(anchor=_hash(file.stamp)) for one in found]
        return [Claim(self._centre, entry.header["subject"])] if entry.header.get("subject") else []

    def _kept(self, receipt: str, index: Index) -> Iterator[Offer]:
        key, member, *claim = json.loads(receipt) if receipt.startswith("[") else receipt.split(":")
        for entry in () if self.is_void(receipt) else _member(index.get(key, []), int(member)):
            one = Claim(*claim[0]) if claim else Claim(self._centre, entry.header["subject"])
            yield Offer(self.origin, one, entry, None, receipt)

    def _report_strays(self, *, found: bool) -> None:
        paths, shown = self.origin.paths, 0
        for name, status, reason in self._strays:
            owner = paths.owner(f"{name}/" if name.lower().endswith(".zip") else name, self._centre)
            if not paths.is_forgotten(owner):
                self.account.record(Item(self._centre, paths.shown(name, owner), owner), status, reason)
                shown += status == "ignored"
        if not found and shown and shown == len(self.account.verdicts):
            source = self.origin.source
            lacking = f"matches '{source.patterns[0][1]}'" if source.patterns else "is DICOM"
            self._report("refused", f"none of its files {lacking}; check the source's 'path' and 'images'")
        elif not found and not self.account.verdicts:
            self._report("waiting", "it has delivered nothing yet")

    def _report(self, status: Status, reason: str) -> None:
        self.account.record(Item(self._centre, self.origin.source.name, None), status, reason)


def _row_of(claim: Claim) -> Claim:
    """Leave out of a claim the other cells of its row, and what comes from its file."""
    return claim._replace(name="", anchor="", strict=False, attributes=None)


def _member(entries: list[Entry], member: int) -> list[Entry]:
    """Find an archive's member; rows are in the order of their positions, which may have gaps."""
    at = bisect_left(entries, member, key=lambda entry: entry.member)
    return [entry for entry in entries[at : at + 1] if entry.member == member]


def _owner(claim: Claim) -> str:
    return person_id(claim.centre, claim.subject)


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()[:KEY_LENGTH]
