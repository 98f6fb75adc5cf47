"""Decides what one person's files become. Nothing here opens a file or writes to the lake."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from radlake.errors import Refusal
from radlake.ingest.account import Account, Item
from radlake.ingest.candidates import Image, file_images
from radlake.ingest.choice import Chooser, Scan
from radlake.ingest.companions import CompanionFinder, Supplied, problem_of, registered
from radlake.ingest.jobs import Results
from radlake.ingest.links import Held, Link, links_by_claim, links_by_reference
from radlake.ingest.offers import Identity, Offer
from radlake.ingest.regions import Found, RegionFinder
from radlake.ingest.scan_rows import scan_row
from radlake.ingest.series import regrouped, series_images, series_item
from radlake.keys import scan_id
from radlake.lake.status import NO_REGION
from radlake.readers.sequences import is_localiser
from radlake.study.study import Study

Row = dict[str, Any]


@dataclass
class Person:
    """One person's rows, and the verdicts on their files."""

    account: Account = field(default_factory=Account)
    scans: list[tuple[Scan, Row]] = field(default_factory=list)
    regions: list[Row] = field(default_factory=list)
    companions: list[Row] = field(default_factory=list)


def decide(study: Study, offers: list[Offer], kept: set[tuple[str, str]], results: Results) -> Person:
    """Plan a person's scans, starting over whenever a mask or companion shows that one must wait."""
    held: list[Held] = []
    while True:
        try:
            return _Planner(study, offers, kept, results, held).plan()
        except Held as hold:
            held.append(hold)


@dataclass
class _Planner:
    study: Study
    offers: list[Offer]
    kept: set[tuple[str, str]]
    results: Results
    held: list[Held]
    person: Person = field(default_factory=Person)

    @property
    def account(self) -> Account:
        return self.person.account

    def plan(self) -> Person:
        for hold in self.held:
            self.account.decline(hold.cause, hold.refusal)
        usable = [offer for offer in self.offers if self._is_usable(offer)]
        scans = self._scans(usable)
        links, supplied = self._links(usable, scans)
        regions: dict[Identity, dict[str, Found]] = {}
        companion_rows: dict[Identity, list[Row]] = {}
        scans.sort(key=lambda scan: scan.main.image.columns["modality"] != "CT")
        for scan in scans:
            image = scan.main.image
            declared = image.offer.source.regions or self.study.regions
            shared = _shared(scan, scans, regions)
            finder = RegionFinder(scan, links[image.identity], declared, self.results, self.account, shared)
            regions[image.identity] = finder.find()
            companions = CompanionFinder(scan, supplied[image.identity], self.results, self.account)
            companion_rows[image.identity] = list(companions.rows())
        outlined = {identity.visit for identity, found in regions.items() if found}
        for scan in scans:
            identity = scan.main.image.identity
            self._accept(
                scan, regions[identity], companion_rows[identity], outlined=identity.visit in outlined
            )
        self._close(usable)
        return self.person

    @contextmanager
    def _judging(self, item: Item) -> Iterator[None]:
        try:
            yield
        except Refusal as refusal:
            if item not in self.account.verdicts:
                self.account.decline(item, refusal)

    def _is_usable(self, offer: Offer) -> bool:
        if problem := problem_of(offer):
            self.account.decline(offer.item, problem)
        return not problem

    def _scans(self, usable: list[Offer]) -> list[Scan]:
        candidates = defaultdict(list)
        for image in self._images(usable):
            waiting = [hold for hold in self.held if (image.identity, image.job.key) in hold.images]
            if waiting:
                self.account.record(image.item, "waiting", f"{image.identity}: {waiting[0]}")
            else:
                candidates[image.identity].append(image)
        outlined = {
            series for offer in usable if offer.entry.kind == "structures" for series in offer.own["series"]
        }
        outlined |= {
            offer.claim.plane for offer in usable if offer.claim.role == "mask" and offer.claim.plane
        }
        chooser = Chooser(self.results, self.account, outlined, self.study.preprocessing.reconstruct)
        return [scan for _, images in sorted(candidates.items()) if (scan := chooser.choose(images))]

    def _images(self, usable: list[Offer]) -> list[Image]:
        images: list[Image] = []
        for offer in usable:
            if offer.entry.kind == "file" and offer.claim.role == "image":
                with self._judging(offer.item):
                    images += file_images(offer)
        for offers in regrouped(_by_series(self.offers, "image", "damaged")):
            images += series_images(offers, self.kept, self.account)
        return images

    def _links(
        self, usable: list[Offer], scans: list[Scan]
    ) -> tuple[dict[Identity, list[Link]], dict[Identity, list[Supplied]]]:
        links, supplied = defaultdict(list), defaultdict(list)
        headers = {
            offer.entry.header["series"]: offer.entry.header
            for offer in usable
            if offer.entry.kind == "image" and not offer.entry.header.get("lacks")
        }
        frames = {series: header["frame"] for series, header in headers.items() if not is_localiser(header)}
        for offer in usable:
            if offer.entry.kind == "structures" or (offer.entry.kind, offer.claim.role) == ("file", "mask"):
                with self._judging(offer.item):
                    claimed = offer.claim.role == "mask"
                    found = (
                        links_by_claim(offer, scans)
                        if claimed
                        else links_by_reference(offer, scans, frames, self.account)
                    )
                    for link in found:
                        links[link.scan.main.image.identity].append(link)
        for one in self._supplied(scans):
            supplied[one.link.scan.main.image.identity].append(one)
        return links, supplied

    def _supplied(self, scans: list[Scan]) -> Iterator[Supplied]:
        for offer in self.offers:
            if offer.entry.kind == "registration" and "matrices" in offer.own:
                yield from registered(offer, scans, self.study.preprocessing.target)
            elif offer.claim.role not in ("image", "mask") and (
                offer.entry.kind != "other" or offer.claim.strict
            ):
                with self._judging(offer.item):
                    yield from (Supplied(link, offer.claim.role) for link in links_by_claim(offer, scans))

    def _accept(
        self, scan: Scan, regions: dict[str, Found], companions: list[Row], *, outlined: bool
    ) -> None:
        """Add a scan's rows; `outlined` says whether any scan of its visit has a region."""
        main = scan.main.image
        owner = {"scan_id": scan_id(*main.identity), "person_id": main.job.person_id}
        row, remarks = scan_row(scan.main)
        self.person.scans.append((scan, owner | row))
        self.person.regions += [
            owner | {"region": name, "mask_key": found.outcome.key} | found.outcome.facts
            for name, found in regions.items()
        ]
        self.person.companions += [owner | companion for companion in companions]
        if not scan.main.outcome.facts.get("finite", True):
            self.person.companions.append(owner | {"role": "gaps", "key": scan.main.outcome.blank})
        excused = outlined and (main.columns["modality"] == "CT" or self.study.preprocessing.registration)
        if not regions and not excused:
            remarks.append(f"{NO_REGION}; deliver a mask, or carry one from another scan with 'register'")
        for chosen in (scan.main, *scan.stacks):
            about = (
                str(main.identity) if chosen is scan.main else f"{main.identity}, {chosen.image.plane} stack"
            )
            for image in chosen.copies:
                copy = ["the same voxels as another item; stored once"] * (
                    image.item.name != chosen.image.item.name
                )
                own = remarks if chosen is scan.main else []
                self.account.accept(image.item, about, [*copy, *image.notes, *chosen.outcome.notes, *own])

    def _close(self, usable: list[Offer]) -> None:
        """Give a verdict to whatever nothing has used."""
        for offers in _by_series(usable, "other"):
            self.account.record(
                series_item(offers), "ignored", f"not a scan: {offers[0].entry.header['class']}"
            )
        for offer in usable:
            entry = offer.entry
            if entry.kind == "image" or (entry.kind == "other" and "series" in entry.header):
                continue
            if offer.item not in self.account.verdicts:
                reason = entry.header.get("reason") or _UNUSED[entry.kind]
                self.account.record(offer.item, "ignored", reason)


_UNUSED = {
    "file": "no region of the study is taken from it",
    "structures": "no region of the study is taken from it",
    "registration": "it links no accepted scan to its planning CT or target",
}


def _by_series(offers: list[Offer], *kinds: str) -> list[list[Offer]]:
    """Group the DICOM files that were offered as images by source, series and what their paths state."""
    groups = defaultdict(list)
    for offer in offers:
        claim, series = offer.claim, offer.entry.header.get("series")
        if series and offer.entry.kind in kinds and (claim.role == "image" or kinds == ("other",)):
            stated = (claim.visit, claim.sequence, claim.phase, claim.frame)
            groups[offer.origin.key, series, stated].append(offer)
    return list(groups.values())


def _shared(scan: Scan, scans: list[Scan], regions: dict[Identity, dict[str, Found]]) -> dict[str, Found]:
    """The regions of the one outlined CT in a scan's visit and frame of reference."""
    image = scan.main.image
    cts = [
        regions[other.identity]
        for other in (one.main.image for one in scans)
        if other.columns["modality"] == "CT" != image.columns["modality"]
        and other.identity.visit == image.identity.visit
        and other.header.get("frame") == (image.header.get("frame") or "unknown")
        and regions[other.identity]
    ]
    return cts[0] if len(cts) == 1 else {}
