"""Runs image ingestion, or previews it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from radlake.errors import Refusal
from radlake.ingest.index import Batch, batches, describe
from radlake.ingest.inventory import Index, Inventory, index_of, source_keys
from radlake.ingest.jobs import Results, work
from radlake.ingest.listing import Opener
from radlake.ingest.offers import Offer
from radlake.ingest.person import Person, decide
from radlake.lake.reader import Lake
from radlake.readers.volumes import read_image_file
from radlake.study.study import Study

if TYPE_CHECKING:
    from radlake.stages.context import Context

STAGE = "images"

Row = dict[str, Any]
Receipts = dict[str, set[tuple[str, str]]]


def run(context: Context) -> None:
    """Bring `scans`, `regions`, `companions` and this stage's `deliveries` up to date with the sources."""
    forgotten = context.lake.forgotten()
    ingest = Ingest(context.study, context.lake, forgotten)
    if new := ingest.new_files():
        context.compute("files", new, partial(describe, forgotten=forgotten), label="Reading headers")
        ingest.index = read_index(context.lake)
    ingest.gather()
    people = ingest.plan()
    while tasks := ingest.results.tasks():
        context.compute("volumes", tasks, work, label="Storing images and masks")
        people = ingest.plan()
    # Receipts go first: whatever the views show must survive its files leaving the source.
    context.publish("receipts", ingest.receipt_rows(people))
    context.publish("scans", [row for one in people.values() for _, row in one.scans], STAGE)
    context.publish("regions", [row for one in people.values() for row in one.regions])
    context.publish("companions", [row for one in people.values() for row in one.companions])
    context.account(STAGE, ingest.deliveries(people))


def preview(study: Study, lake: Lake) -> tuple[list[Row], list[Row]]:
    """Return the rows that a run would put in `deliveries` and `scans`, judging new files by their headers.

    What only voxels can show, such as an empty mask, is left to the run.
    """
    forgotten = lake.forgotten()
    ingest = Ingest(study, lake, forgotten)
    new = (
        row for batch in ingest.new_files() for row in describe(batch, forgotten=forgotten, hash_files=False)
    )
    ingest.index |= index_of(new)
    ingest.gather()
    for offers in ingest.offers.values():
        offers[:] = map(_with_header_checked, offers)
    people = ingest.plan()
    scans = [row for one in people.values() for _, row in one.scans]
    return [row | {"stage": STAGE} for row in ingest.deliveries(people)], scans


def _with_header_checked(offer: Offer) -> Offer:
    if offer.entry.kind != "file" or not offer.entry.digest.startswith(offer.entry.key):
        return offer
    try:
        with suppress(OSError), Opener() as opener, opener.path(offer.blob) as path:
            read_image_file(path, transform=offer.source.nifti_transform, voxels=False)
    except Refusal as refusal:
        return replace(offer, entry=offer.entry._replace(kind="damaged", header={"reason": str(refusal)}))
    return offer


def read_index(lake: Lake) -> Index:
    """Read the descriptions of every file seen so far."""
    return index_of(
        row for batch in lake.dataset("files").to_batches(batch_size=4096) for row in batch.to_pylist()
    )


class Ingest:
    """The state of one run: the listings, the file index, the receipts and the finished jobs."""

    def __init__(self, study: Study, lake: Lake, forgotten: set[str]) -> None:
        self.study = study
        self.inventories = [
            Inventory(source, key, study, forgotten)
            for source, key in zip(study.image_sources, source_keys(study.image_sources), strict=True)
        ]
        self.index = read_index(lake)
        self.results = Results(lake)
        self.offers: dict[str, list[Offer]] = defaultdict(list)
        self.receipts: Receipts = defaultdict(set)
        for row in lake.rows("SELECT * FROM receipts"):
            if row["person_id"] not in forgotten:
                self.receipts[row["person_id"]].update(
                    (row["source"], receipt) for receipt in row["receipts"]
                )

    def new_files(self) -> list[Batch]:
        """The files that have not been described, as tasks."""
        asked = set(self.index)
        tasks: list[Batch] = []
        for inventory in self.inventories:
            requests = [request for request in inventory.requests if request.key not in asked]
            asked.update(request.key for request in requests)
            tasks += batches(inventory.origin.source, requests)
        return tasks

    def gather(self) -> None:
        """Sort every source's files, and the accepted ones that have left, by person."""
        by_source, inventories = defaultdict(list), {each.origin.key: each for each in self.inventories}
        for person, before in self.receipts.items():
            self.receipts[person] = {
                (source, receipt)
                for source, old in before
                for receipt in (inventories[source].restated(old) if source in inventories else [old])
            }
            for source, receipt in self.receipts[person]:
                by_source[source].append(receipt)
        void = set()
        for inventory in self.inventories:
            key = inventory.origin.key
            void |= {(key, receipt) for receipt in by_source[key] if inventory.is_void(receipt)}
            for offer in inventory.offers(self.index, by_source[key]):
                self.offers[offer.entry.person_id or ""].append(offer)
        for person, receipts in self.receipts.items():
            receipts -= (receipts & void) - {
                (offer.origin.key, offer.receipt) for offer in self.offers.get(person, ())
            }

    def plan(self) -> dict[str, Person]:
        """Decide everyone's scans with the outcomes so far, asking for the jobs that are lacking."""
        self.results.refresh()
        return {
            person: decide(self.study, offers, self.receipts[person], self.results)
            for person, offers in sorted(self.offers.items())
        }

    def receipt_rows(self, people: dict[str, Person]) -> Iterator[Row]:
        """The rows of `receipts`. Those of a source that the study no longer lists stay, for its return."""
        for person, before in self.receipts.items():
            by_source = defaultdict(list)
            for source, receipt in sorted(
                people[person].account.receipts(before) if person in people else before
            ):
                by_source[source].append(receipt)
            yield from (
                {"person_id": person, "source": key, "receipts": kept} for key, kept in by_source.items()
            )

    def deliveries(self, people: dict[str, Person]) -> list[Row]:
        """Every verdict, after flagging images that several people share."""
        holders = defaultdict(set)
        for person, one in people.items():
            for _, row in one.scans:
                holders[row["image_digest"]].add(person)
        for one in people.values():
            for scan, row in one.scans:
                if len(holders[row["image_digest"]]) > 1:
                    flag = "identical to the image of another subject; compare scans.image_digest"
                    one.account.record(scan.main.image.item, "accepted", flag)
        accounts = [inventory.account for inventory in self.inventories] + [
            one.account for one in people.values()
        ]
        rows = {
            (row["centre"], row["item"], row["status"], row["reason"], row["person_id"] or ""): row
            for account in accounts
            for row in account.rows()
        }
        # Sources that share a folder each ignore what the other takes.
        taken = {key[:2] for key in rows if key[2] != "ignored"}
        return [row for key, row in sorted(rows.items()) if key[2] != "ignored" or key[:2] not in taken]
