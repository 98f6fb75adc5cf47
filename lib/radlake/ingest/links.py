"""Finds the scans that a mask, structure set or segmentation belongs to.

Masks are placed by position in the patient. Flips, axis order, cropping and rounding change no voxel; other
grids use the nearest neighbour. A voxel belongs to a contour when its centre is inside; holes stay empty and
islands stay. Outlines that were traced through voxel centres, as by rt-utils, include the voxels on them.
`regions` gives `volume_ml` beside `source_volume_ml`, the volume as delivered.

A structure set or SEG is linked by series UID, or else by a frame of reference that only one series has.
Regions drawn on a CT reach the visit's scans in the same frame of reference, if the source takes the CT too.
Between frames, `preprocessing.register` carries them.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from radlake.errors import Refusal
from radlake.ingest.account import Account, Ignored, Item
from radlake.ingest.choice import Chosen, Scan
from radlake.ingest.deliveries import Delivery
from radlake.ingest.series import UNKNOWN
from radlake.readers.dicom_stacks import Incomplete

NO_IMAGE = "its image has not been accepted; it is tried again with the next delivery"


@dataclass(frozen=True)
class Link:
    """A file's assignment on one scan.

    Attributes:
        drawn_on: The scan's image, or the stack that the file refers to.
        by_frame: It was linked by frame of reference alone, so it yields to files that name the series.
    """

    delivery: Delivery
    scan: Scan
    drawn_on: Chosen
    by_frame: bool = False
    notes: tuple[str, ...] = ()

    @property
    def rank(self) -> tuple[bool, bool]:
        """Links are tried in this order; a file that has left the source comes after its correction."""
        return self.by_frame, not self.delivery.item.present

    @property
    def missing_slices(self) -> int | None:
        """How many slices that it refers to are lacking; None if its references are stale or absent."""
        referred = set(self.delivery.own.get("instances", ()))
        lacking = min((referred - image.instances for image in self.drawn_on.copies), key=len)
        return None if lacking == referred or len(self.delivery.own["series"]) > 1 else len(lacking)


class Held(Exception):
    """A scan must wait after all, because of what one of its other files showed."""

    def __init__(self, scan: Scan, reason: str, cause: Item, refusal: Refusal) -> None:
        super().__init__(reason)
        self.images = {(image.identity, image.job.key) for image in scan.main.copies}
        self.cause, self.refusal = cause, refusal


def _images(scans: list[Scan]) -> Iterator[tuple[Scan, Chosen]]:
    return ((scan, chosen) for scan in scans for chosen in (scan.main, *scan.stacks))


def links_by_assignment(delivery: Delivery, scans: list[Scan]) -> list[Link]:
    """Link a file that a manifest or a pattern has named."""
    links = []
    for scan in scans:
        if delivery.is_for(scan.main.image.identity) and _same_row(delivery, scan):
            plane = (delivery.assignment.plane or "").lower()
            links.append(
                Link(
                    delivery, scan, next((one for one in scan.stacks if one.image.plane == plane), scan.main)
                )
            )
    if not links:
        raise Incomplete(NO_IMAGE)
    for link in links:
        frame, drawn_in = link.drawn_on.image.header.get("frame"), delivery.own.get("frames")
        if (
            frame
            and drawn_in
            and frame not in drawn_in
            and link.drawn_on.image.series.isdisjoint(delivery.own["series"])
        ):
            raise Refusal(
                "it was drawn in another frame of reference than its image's; list it with the image that it "
                "was drawn on, and set 'preprocessing: {register: true}'"
            )
    return links


def _same_row(delivery: Delivery, scan: Scan) -> bool:
    """A manifest row that leaves the sequence to the headers speaks only for its own image."""
    if delivery.sequence or not delivery.source.manifest:
        return True
    return any(image.delivery.assignment.row == delivery.assignment.row for image in scan.main.copies)


def links_by_reference(
    delivery: Delivery, scans: list[Scan], frames: dict[str, str], account: Account
) -> list[Link]:
    """Link a DICOM object by series UID, or else by a frame of reference that only one series has.

    Args:
        delivery: A structure set or segmentation.
        scans: The person's accepted scans.
        frames: The frame of reference of each of their series, accepted or not.
        account: Says what became of those series.
    """
    referred = set(delivery.own["series"])
    if links := _to_series(delivery, scans, referred):
        return links
    standing = [item for item in account.standing() if item.series]
    if fate := _fate([item for item in standing if item.series in referred], account):
        raise fate
    known = {item.series for item in standing} | {one.image.item.series for _, one in _images(scans)}
    sharing = {series for series in known if frames.get(series) in delivery.own["frames"]}
    if len(sharing) > 1 and not referred:
        raise Refusal(f"it names no series, and {len(sharing)} share its frame of reference; export it again")
    if len(sharing) != 1:
        raise Incomplete("the series that it was drawn on has not arrived; deliver it")
    if links := _to_series(delivery, scans, sharing, by_frame=True):
        return links
    raise _fate([item for item in standing if item.series in sharing], account) or Incomplete(NO_IMAGE)


def _to_series(
    delivery: Delivery, scans: list[Scan], series: set[str], *, by_frame: bool = False
) -> list[Link]:
    links = []
    for scan, chosen in _images(scans):
        if any(image.series & series for image in chosen.copies):
            notes: tuple[str, ...] = ("linked by frame of reference, since it names no series that is here",)
            if not by_frame:
                stale = Link(delivery, scan, chosen).missing_slices is None
                notes = ("placed by position, since it names no slice of its series",) * stale
            links.append(Link(delivery, scan, chosen, by_frame, notes))
    # Where an anonymiser gave several series one UID, the slices that are referred to decide.
    return [link for link in links if link.missing_slices is not None] or links


def _fate(items: list[Item], account: Account) -> Refusal | None:
    """What becomes of outlines whose series was not accepted."""
    verdicts = [verdict for item in items for verdict in account.verdicts[item]]
    if not verdicts:
        return None
    if any(status != "ignored" for status, _ in verdicts):
        return Incomplete(NO_IMAGE)
    if any(reason.startswith(UNKNOWN) for _, reason in verdicts):
        return Refusal("it was drawn on a series of unknown sequence; name that in the source's 'sequences'")
    return Ignored("it was drawn on a series that is ignored")
