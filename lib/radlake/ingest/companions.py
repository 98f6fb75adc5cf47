"""What comes with a scan: brain masks, tissue maps, further stacks and transforms.

`companions` holds what preprocessing and normalization use instead of computing it: brain masks, tissue maps,
and transforms from files or DICOM registration objects. A scan waits while a file that was supplied for it is
missing or refused. With `preprocessing.reconstruct`, 2D series of one sequence in different planes become one
scan: the outlined or axial stack is its image, and the others are companions. The role `gaps` marks the
voxels that were not finite, so that preprocessing keeps them out of the regions that a scan borrows.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from radlake.errors import Refusal
from radlake.ingest.account import Account
from radlake.ingest.assembly import SupportMask
from radlake.ingest.choice import Scan
from radlake.ingest.deliveries import Delivery
from radlake.ingest.links import Held, Link
from radlake.ingest.readings import Job, Readings
from radlake.ingest.regions import mask_file
from radlake.ingest.rows import CompanionRow
from radlake.keys import digest
from radlake.readers.dicom_stacks import Incomplete
from radlake.readers.grouping import grouped

Transform = dict[str, Any]
"""Its `matrix`, and the frame that it leads `to`."""


class Supplied(NamedTuple):
    """A file that is delivered for one role of a scan; a registration object also gives its transform."""

    link: Link
    role: str
    details: Transform | None = None


def problem_of(delivery: Delivery) -> Refusal | None:
    """Why a file is of no use in the role that it was given, if it is not."""
    contents, role = delivery.contents, delivery.assignment.role
    if contents.kind == "absent":
        return Incomplete(contents.header["reason"])
    if contents.kind == "damaged" or (contents.kind == "other" and delivery.assignment.strict):
        return Refusal(
            contents.header.get("reason") or f"it is a DICOM {contents.header['class']}; name an image"
        )
    kinds = {"image": ("file", "image"), "mask": ("file", "structures"), "transform": ("registration",)}
    if (delivery.assignment.strict or role != "image") and contents.kind not in (
        *kinds.get(role, ("file",)),
        "other",
    ):
        return Refusal(f"it cannot serve as {role}; give it another role, or convert it to NIfTI")
    return None


def registered(delivery: Delivery, scans: list[Scan], targets: tuple[str, ...]) -> Iterator[Supplied]:
    """Read from a DICOM registration object how each scan lies to its planning CT, or else its target."""
    matrices = delivery.own["matrices"]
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
                    Link(delivery, scan, scan.main), "transform", {"matrix": matrix.tolist(), "to": to}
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
    readings: Readings
    account: Account

    def rows(self) -> Iterator[CompanionRow]:
        """Yield the row of each."""
        if not self.scan.main.volume.facts.get("finite", True):
            yield self._row("gaps", self.scan.main.volume.blank, None)
        for stack in self.scan.stacks:
            thickness = stack.image.columns.get("slice_thickness_mm")
            yield self._row(
                "stack", stack.volume.key, {"plane": stack.image.plane, "slice_thickness_mm": thickness}
            )
            if not stack.volume.facts.get("finite", True):
                yield self._row("stack_gaps", stack.volume.blank, {"stack": stack.volume.key})
        slots = grouped(self.supplied, lambda one: (one.role, one.details["to"] if one.details else ""))
        for (role, _), candidates in sorted(slots.items()):
            yield self._settle(role, candidates)

    def _row(self, role: str, key: str | None, details: dict[str, Any] | None) -> CompanionRow:
        image = self.scan.main.image
        text = None if details is None else json.dumps(details)
        return CompanionRow(image.identity.scan_id, image.delivery.person_id, role, key, text)

    def _settle(self, role: str, candidates: list[Supplied]) -> CompanionRow:
        about = f"{self.scan.main.image.identity}, {role}"
        present, gone = (
            [one for one in candidates if one.link.delivery.item.present is there] for there in (True, False)
        )
        for group in filter(None, (present, gone)):
            try:
                row, notes = self._read(role, group)
            except Refusal as refusal:
                if group is gone or not gone:
                    item = group[0].link.delivery.item
                    raise Held(
                        self.scan, f"its {role} ({item.name}) is not usable yet", item, refusal
                    ) from None
                self.account.decline(group[0].link.delivery.item, refusal, about)
                continue
            self.account.replaced.update(one.link.delivery.item for one in gone if group is present)
            for one in group:
                self.account.accept(one.link.delivery.item, about, notes)
            return row
        raise AssertionError("a role has at least one candidate")

    def _read(self, role: str, group: list[Supplied]) -> tuple[CompanionRow, list[str]]:
        for one in group:
            if problem := problem_of(one.link.delivery):
                raise problem
        details = [self._transform(one) for one in group] if role == "transform" else []
        if len({digest(one) for one in details} or {one.link.delivery.contents.digest for one in group}) > 1:
            raise Refusal(f"{len(group)} different files are given as its {role}; remove all but one")
        if details:
            return self._row(role, digest(details[0]), details[0]), [f"to the {details[0]['to']}"]
        link, image = group[0].link, self.scan.main
        if image.volume.grid is None:
            return self._row(role, None, None), []
        assembly = SupportMask(
            mask_file(link)._replace(ambiguous=False), image.volume.grid, role == "brain_mask"
        )
        job = Job(image.image.job.person_id, assembly, (link.delivery.blob,), image.volume.blank)
        volume = self.readings.get(job, image.image.identity.scan_id, role, grid=image.volume.grid)
        return self._row(role, volume.key, {}), volume.notes

    @staticmethod
    def _transform(one: Supplied) -> Transform:
        delivery = one.link.delivery
        return one.details or {
            "matrix": delivery.own["matrix"],
            "to": delivery.assignment.transform_to or delivery.source.transform_to,
        }
