"""Decides which scans, regions and companions one person's files become."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from radlake.errors import Refusal
from radlake.ingest.account import Account, Item
from radlake.ingest.candidates import Image, file_images
from radlake.ingest.choice import Chooser, Scan
from radlake.ingest.companions import CompanionFinder, Supplied, problem_of, registered
from radlake.ingest.deliveries import Delivery, Identity
from radlake.ingest.links import Held, Link, links_by_assignment, links_by_reference
from radlake.ingest.readings import Readings
from radlake.ingest.regions import Found, RegionFinder
from radlake.ingest.rows import NO_REGION, CompanionRow, RegionRow, ScanRow
from radlake.ingest.scan_rows import scan_row
from radlake.ingest.series import by_series, regrouped, series_images, series_item
from radlake.ingest.visits import of_one_examination, of_one_person
from radlake.readers.sequences import is_localiser
from radlake.study.study import Study


@dataclass
class Person:
    """One person's rows, and the verdicts on their files."""

    account: Account = field(default_factory=Account)
    scans: list[ScanRow] = field(default_factory=list)
    regions: list[RegionRow] = field(default_factory=list)
    companions: list[CompanionRow] = field(default_factory=list)


def decide(study: Study, deliveries: list[Delivery], readings: Readings) -> Person:
    """Plan a person's scans, starting over whenever a mask or companion shows that one must wait."""
    held: list[Held] = []
    while True:
        try:
            return _Planner(study, deliveries, readings, held).plan()
        except Held as hold:
            held.append(hold)


@dataclass
class _Planner:
    study: Study
    deliveries: list[Delivery]
    readings: Readings
    held: list[Held]
    person: Person = field(default_factory=Person)

    @property
    def account(self) -> Account:
        return self.person.account

    def plan(self) -> Person:
        for hold in self.held:
            self.account.decline(hold.cause, hold.refusal)
        usable = [delivery for delivery in self.deliveries if self._is_usable(delivery)]
        scans = self._scans(usable)
        links, supplied = self._links(usable, scans)
        regions: dict[Identity, dict[str, Found]] = {}
        companion_rows: dict[Identity, list[CompanionRow]] = {}
        scans.sort(key=lambda scan: scan.main.image.columns["modality"] != "CT")
        for scan in scans:
            image = scan.main.image
            declared = image.delivery.source.regions or self.study.drawn_regions
            shared = _shared(scan, scans, regions)
            finder = RegionFinder(scan, links[image.identity], declared, self.readings, self.account, shared)
            regions[image.identity] = finder.find()
            companions = CompanionFinder(scan, supplied[image.identity], self.readings, self.account)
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

    def _is_usable(self, delivery: Delivery) -> bool:
        if problem := problem_of(delivery):
            self.account.decline(delivery.item, problem)
        return not problem

    def _scans(self, usable: list[Delivery]) -> list[Scan]:
        outlined = {
            series
            for delivery in usable
            if delivery.contents.kind == "structures"
            for series in delivery.own["series"]
        }
        outlined |= {
            delivery.assignment.plane
            for delivery in usable
            if delivery.assignment.role == "mask" and delivery.assignment.plane
        }
        candidates = defaultdict(list)
        images = of_one_person(self._images(usable), self.account)
        for image in of_one_examination(images, outlined, self.account):
            waiting = [hold for hold in self.held if (image.identity, image.job.key) in hold.images]
            if waiting:
                self.account.record(image.item, "waiting", f"{image.identity}: {waiting[0]}")
            else:
                candidates[image.identity].append(image)
        chooser = Chooser(self.readings, self.account, outlined, self.study.preprocessing.reconstruct)
        return [scan for _, images in sorted(candidates.items()) if (scan := chooser.choose(images))]

    def _images(self, usable: list[Delivery]) -> list[Image]:
        images: list[Image] = []
        for delivery in usable:
            if delivery.contents.kind == "file" and delivery.assignment.role == "image":
                with self._judging(delivery.item):
                    images += file_images(delivery)
        as_images = (one for one in self.deliveries if one.assignment.role == "image")
        slices = (one for one in as_images if one.contents.kind in ("image", "damaged"))
        for deliveries in regrouped(by_series(slices)):
            images += series_images(deliveries, self.account)
        return images

    def _links(
        self, usable: list[Delivery], scans: list[Scan]
    ) -> tuple[dict[Identity, list[Link]], dict[Identity, list[Supplied]]]:
        links, supplied = defaultdict(list), defaultdict(list)
        headers = {
            delivery.contents.header["series"]: delivery.contents.header
            for delivery in usable
            if delivery.contents.kind == "image" and not delivery.contents.header.get("lacks")
        }
        frames = {series: header["frame"] for series, header in headers.items() if not is_localiser(header)}
        for delivery in usable:
            kind, assigned = delivery.contents.kind, delivery.assignment.role == "mask"
            if kind == "structures" or (kind == "file" and assigned):
                with self._judging(delivery.item):
                    found = (
                        links_by_assignment(delivery, scans)
                        if assigned
                        else links_by_reference(delivery, scans, frames, self.account)
                    )
                    for link in found:
                        links[link.scan.main.image.identity].append(link)
        for one in self._supplied(scans):
            supplied[one.link.scan.main.image.identity].append(one)
        return links, supplied

    def _supplied(self, scans: list[Scan]) -> Iterator[Supplied]:
        for delivery in self.deliveries:
            if delivery.contents.kind == "registration" and "matrices" in delivery.own:
                yield from registered(delivery, scans, self.study.preprocessing.target)
            elif delivery.assignment.role not in ("image", "mask") and (
                delivery.contents.kind != "other" or delivery.assignment.strict
            ):
                with self._judging(delivery.item):
                    yield from (
                        Supplied(link, delivery.assignment.role)
                        for link in links_by_assignment(delivery, scans)
                    )

    def _accept(
        self, scan: Scan, regions: dict[str, Found], companions: list[CompanionRow], *, outlined: bool
    ) -> None:
        """Add a scan's rows; `outlined` says whether any scan of its visit has a region."""
        main = scan.main.image
        row, remarks = scan_row(scan.main)
        self.person.scans.append(row)
        self.person.regions += [
            RegionRow(row.scan_id, row.person_id, name, found.volume.key, **found.volume.facts)
            for name, found in regions.items()
        ]
        self.person.companions += companions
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
                self.account.accept(image.item, about, [*copy, *image.notes, *chosen.volume.notes, *own])

    def _close(self, usable: list[Delivery]) -> None:
        """Give a verdict to whatever nothing has used."""
        for deliveries in by_series(one for one in usable if one.contents.kind == "other"):
            self.account.record(
                series_item(deliveries), "ignored", f"not a scan: {deliveries[0].contents.header['class']}"
            )
        for delivery in usable:
            contents = delivery.contents
            if contents.kind == "image" or (contents.kind == "other" and "series" in contents.header):
                continue
            if delivery.item not in self.account.verdicts:
                reason = contents.header.get("reason") or _UNUSED[contents.kind]
                self.account.record(delivery.item, "ignored", reason)


_UNUSED = {
    "file": "no region of the study is taken from it",
    "structures": "no region of the study is taken from it",
    "registration": "it links no accepted scan to its planning CT or target",
}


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
