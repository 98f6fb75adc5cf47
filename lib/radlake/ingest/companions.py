"""What comes with a scan: brain masks, tissue maps, further stacks and transforms."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from radlake.errors import Refusal
from radlake.ingest.account import Account
from radlake.ingest.choice import Scan
from radlake.ingest.jobs import Job, Results
from radlake.ingest.links import Held, Link
from radlake.ingest.offers import Offer
from radlake.ingest.recipes import SupportMask
from radlake.ingest.regions import mask_file
from radlake.keys import digest
from radlake.readers.dicom_stacks import Incomplete

Row = dict[str, Any]


class Supplied(NamedTuple):
    """A file that is offered for one role of a scan; a registration object also gives its transform."""

    link: Link
    role: str
    details: Row | None = None


def problem_of(offer: Offer) -> Refusal | None:
    """Why a file is of no use in the role that it was given, if it is not."""
    entry, role = offer.entry, offer.claim.role
    if entry.kind == "absent":
        return Incomplete(entry.header["reason"])
    if entry.kind == "damaged" or (entry.kind == "other" and offer.claim.strict):
        return Refusal(entry.header.get("reason") or f"it is a DICOM {entry.header['class']}; name an image")
    kinds = {"image": ("file", "image"), "mask": ("file", "structures"), "transform": ("registration",)}
    if (offer.claim.strict or role != "image") and entry.kind not in (*kinds.get(role, ("file",)), "other"):
        return Refusal(f"it cannot serve as {role}; give it another role, or convert it to NIfTI")
    return None


def registered(offer: Offer, scans: list[Scan], targets: tuple[str, ...]) -> Iterator[Supplied]:
    """Read from a DICOM registration object how each scan lies to its planning CT, or else its target."""
    matrices = offer.own["matrices"]
    for scan in scans:
        image = scan.main.image
        visit = [
            other.main.image for other in scans if other.main.image.identity.visit == image.identity.visit
        ]
        cts = [("planning_ct", other) for other in visit if other.identity.sequence.upper() == "CT"]
        ranked = [
            ("target", other)
            for name in targets
            for other in visit
            if other.identity.sequence.lower() == name.lower()
        ]
        frame = image.header.get("frame")
        if frame not in matrices or image.identity.sequence.upper() == "CT":
            continue
        for to, other in cts + ranked[:1]:
            if (theirs := other.header.get("frame")) in matrices and theirs != frame:
                matrix = np.linalg.solve(matrices[frame], matrices[theirs]) + 0.0
                yield Supplied(
                    Link(offer, scan, scan.main), "transform", {"matrix": matrix.tolist(), "to": to}
                )
                break


@dataclass(frozen=True)
class CompanionFinder:
    """Finds the companions of one scan.

    A scan waits while a file that was supplied for it is unusable, since going on without its brain mask
    or transform would give other features than were asked for.
    """

    scan: Scan
    supplied: list[Supplied]
    results: Results
    account: Account

    def rows(self) -> Iterator[Row]:
        """Yield the role, key and details of each."""
        for stack in self.scan.stacks:
            thickness = stack.image.columns.get("slice_thickness_mm")
            details = {"plane": stack.image.plane, "slice_thickness_mm": thickness}
            yield {"role": "stack", "key": stack.outcome.key, "details": json.dumps(details)}
        slots: dict[tuple[str, str], list[Supplied]] = {}
        for one in self.supplied:
            slots.setdefault((one.role, one.details["to"] if one.details else ""), []).append(one)
        for (role, _), candidates in sorted(slots.items()):
            yield {"role": role} | self._settle(role, candidates)

    def _settle(self, role: str, candidates: list[Supplied]) -> Row:
        about = f"{self.scan.main.image.identity}, {role}"
        present, gone = (
            [one for one in candidates if one.link.offer.item.present is there] for there in (True, False)
        )
        for group in filter(None, (present, gone)):
            try:
                row, notes = self._read(role, group)
            except Refusal as refusal:
                if group is gone or not gone:
                    item = group[0].link.offer.item
                    raise Held(
                        self.scan, f"its {role} ({item.name}) is not usable yet", item, refusal
                    ) from None
                self.account.decline(group[0].link.offer.item, refusal, about)
                continue
            self.account.replaced.update(one.link.offer.item for one in gone if group is present)
            for one in group:
                self.account.accept(one.link.offer.item, about, notes)
            return row
        raise AssertionError("a role has at least one candidate")

    def _read(self, role: str, group: list[Supplied]) -> tuple[Row, list[str]]:
        for one in group:
            if problem := problem_of(one.link.offer):
                raise problem
        details = [self._transform(one) for one in group] if role == "transform" else []
        if len({digest(one) for one in details} or {one.link.offer.entry.digest for one in group}) > 1:
            raise Refusal(f"{len(group)} different files are given as its {role}; remove all but one")
        if details:
            return {"key": digest(details[0]), "details": json.dumps(details[0])}, [
                f"to the {details[0]['to']}"
            ]
        link, image = group[0].link, self.scan.main
        if image.outcome.grid is None:
            return {}, []
        recipe = SupportMask(
            mask_file(link)._replace(ambiguous=False), image.outcome.grid, role == "brain_mask"
        )
        job = Job(image.image.job.person_id, recipe, (link.offer.blob,), image.outcome.blank)
        outcome = self.results.get(job, image.image.identity.visit)
        return {"key": outcome.key, "details": "{}"}, outcome.notes

    @staticmethod
    def _transform(one: Supplied) -> Row:
        offer = one.link.offer
        return one.details or {
            "matrix": offer.own["matrix"],
            "to": offer.claim.transform_to or offer.source.transform_to,
        }
