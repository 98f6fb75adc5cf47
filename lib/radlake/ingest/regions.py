"""Matches the study's regions with what the masks of one scan hold."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from radlake.errors import Refusal, listing
from radlake.ingest.account import Account
from radlake.ingest.assembly import UNNAMED_PHASE, MaskFile, Part, RegionMask, SeriesImage
from radlake.ingest.choice import Scan
from radlake.ingest.links import Held, Link
from radlake.ingest.readings import Job, Readings, StoredVolume
from radlake.ingest.series import IMPATIENT
from radlake.keys import NONE
from radlake.readers.dicom_stacks import Incomplete, Layout
from radlake.readers.rtstruct import Overhang
from radlake.readers.source_options import Region, matches

SHOWN_NAMES = 30


class Piece(NamedTuple):
    """A named region of a structure set or segmentation, or a whole label map.

    Attributes:
        digest: Hash of its content; None when it has no closed outline.
        names: For a label map, the patterns that the names in its header must match.
    """

    link: Link
    name: str
    number: int
    digest: str | None
    names: tuple[str, ...] = ()


@dataclass(frozen=True)
class Found:
    """An accepted region, and the pieces that make it."""

    volume: StoredVolume
    pieces: list[Piece]


def mask_file(link: Link) -> MaskFile:
    """Say how to read a file for the phase of its scan."""
    delivery, image = link.delivery, link.drawn_on.image
    ambiguous = image.phases > 1 and not (delivery.assignment.phase or delivery.source.masks_span_phases)
    return MaskFile(delivery.source.nifti_transform, image.frame, ambiguous)


@dataclass(frozen=True)
class RegionFinder:
    """Finds the regions of one scan.

    Attributes:
        declared: The study's regions. With none, each mask must hold only one.
        shared: Regions of a CT in the scan's frame of reference, which serve when it has none of its own.
    """

    scan: Scan
    links: list[Link]
    declared: dict[str, Region]
    readings: Readings
    account: Account
    shared: dict[str, Found] = field(default_factory=dict)

    def find(self) -> dict[str, Found]:
        """Return the accepted regions by name, and record every verdict."""
        self._check_whole()
        stated = [*(link.delivery.assignment.region or NONE for link in self.links), *self.shared]
        regions = self.declared or dict.fromkeys(sorted(stated), Region.model_validate({}))
        return {name: found for name, region in regions.items() if (found := self._region(name, region))}

    def _check_whole(self) -> None:
        for link in self.links:
            if link.missing_slices and self._may_wait(link):
                missing = f"{link.missing_slices} slice(s) that its outlines refer to are missing"
                self._hold(link, f"{missing} (ReferencedSOPInstanceUID)")

    def _may_wait(self, link: Link) -> bool:
        image = link.drawn_on.image
        own = link.scan is self.scan and link.drawn_on is self.scan.main and not link.by_frame
        return own and bool(image.item.series) and image.item.present and image.delivery.source.wait

    def _hold(self, link: Link, why: str) -> None:
        raise Held(
            self.scan, f"{why}; {IMPATIENT}", link.delivery.item, Incomplete("its series seems half copied")
        )

    def _region(self, name: str, region: Region) -> Found | None:
        about = f"{self.scan.main.image.identity}" + ("" if name == NONE else f", region {name}")
        links = sorted(
            (link for link in self.links if self._may_hold(link, name, region)), key=lambda link: link.rank
        )
        pieces = [piece for link in links for piece in self._pieces(link, name, region)]
        if not pieces and name in self.shared:
            return self._attempt(self.shared[name].pieces, name, region, about)
        if not pieces:
            for link in links:
                self.account.decline(link.delivery.item, self._no_match(link, name, region), about)
        pieces = [piece for piece in pieces if piece.link.by_frame == pieces[0].link.by_frame]
        present, gone = (
            [piece for piece in pieces if piece.link.delivery.item.present is there]
            for there in (True, False)
        )
        # A file that has left is corrected by one that is there, but still adds other names to a merger.
        staying = [
            piece for piece in gone if region.merge and piece.name not in {new.name for new in present}
        ]
        if present and (found := self._attempt(present + staying, name, region, about)):
            self.account.replaced.update(piece.link.delivery.item for piece in gone)
            return found
        return self._attempt(gone, name, region, about) if gone else None

    def _may_hold(self, link: Link, name: str, region: Region) -> bool:
        stated = link.delivery.assignment.region
        if not self.declared:
            return (stated or NONE) == name
        return stated is None or matches(stated, (name, *region.names))

    def _pieces(self, link: Link, name: str, region: Region) -> list[Piece]:
        delivery = link.delivery
        alone = len(self.declared) <= 1 or delivery.assignment.region is not None
        if delivery.contents.kind == "file":
            names = region.names or ((name,) if self.declared else ())
            return (
                [Piece(link, delivery.item.name, 0, delivery.contents.digest, names)]
                if alone or region.labels
                else []
            )
        parts = list(_parts(link))
        patterns = region.names or (name,)
        named = [part for part in parts if matches(part["name"], patterns)]
        if not named:
            named = [part for part in parts if part.get("label") in region.labels]
        if not named and alone and not (region.names or region.labels):
            named = [part for part in parts if part["digest"]]
        named = [part for part in named if part["digest"]] or named
        return [Piece(link, part["name"], part["number"], part["digest"]) for part in named]

    def _no_match(self, link: Link, name: str, region: Region) -> Refusal:
        if link.delivery.contents.kind == "file":
            return Refusal(
                f"the study has several regions; give '{name}' its label numbers, as in '{name}: [1]'"
            )
        held = _listed([part["name"] for part in _parts(link)])
        wanted = _listed(list(region.names or (name,)))
        elsewhere = (part["name"] for part in link.delivery.own["parts"])
        if any(matches(one, region.names or (name,)) for one in elsewhere):
            return Refusal("its ReferencedFrameOfReferenceUID is another image's; deliver it with that image")
        if not self.declared:
            return Refusal(f"none of its regions ({held}) has a closed outline; outline one")
        return Refusal(f"none of its regions ({held}) matches {wanted}; add the local name to 'regions'")

    def _attempt(self, pieces: list[Piece], name: str, region: Region, about: str) -> Found | None:
        try:
            distinct = _distinct(pieces, region)
            volume = self._volume(distinct, name, region)
            flags = list(policy_flags(volume.facts, region)) if volume.grid else []
        except Refusal as refusal:
            link = pieces[0].link
            if isinstance(refusal, Overhang) and link.missing_slices is None and self._may_wait(link):
                self._hold(link, "its outlines reach beyond its first or last slice")
            for piece in pieces:
                self.account.decline(piece.link.delivery.item, refusal, about)
            return None
        for piece in pieces:
            link = piece.link
            origin = [f"from '{piece.name}'"] if link.delivery.contents.kind == "structures" else []
            origin += ["drawn on the CT, whose frame of reference it shares"] * (link.scan is not self.scan)
            self.account.accept(link.delivery.item, about, [*origin, *link.notes, *volume.notes, *flags])
        return Found(volume, pieces)

    def _volume(self, pieces: list[Piece], name: str, region: Region) -> StoredVolume:
        image = self.scan.main.volume
        if image.grid is None or any(piece.link.drawn_on.volume.grid is None for piece in pieces):
            return StoredVolume("", "")
        parts = tuple(_part(piece, region) for piece in pieces)
        assembly = RegionMask(parts, image.grid, region.lesions == "largest", image.facts.get("finite", True))
        blobs = tuple(piece.link.delivery.blob._replace(digest=piece.digest or "") for piece in pieces)
        main = self.scan.main.image
        job = Job(main.job.person_id, assembly, blobs, image.blank)
        scan, use = main.identity.scan_id, f"region {name}"
        volume = self.readings.get(job, scan, use, grid=image.grid)
        self.readings.check_region(scan, use, image.key, volume.key)
        return volume


def _parts(link: Link) -> Iterator[dict[str, Any]]:
    """A file's named regions; if they lie in several frames of reference, only those in its image's."""
    own, frame = link.delivery.own, link.drawn_on.image.header.get("frame")
    return (part for part in own["parts"] if len(own["frames"]) < 2 or not frame or part["frame"] == frame)


def _distinct(pieces: list[Piece], region: Region) -> list[Piece]:
    drawn = {piece.digest: piece for piece in pieces if piece.digest}
    if not drawn:
        raise Refusal(f"'{pieces[0].name}' is a point or an open line, or has no ContourSequence; outline it")
    by_label = (
        all("label" in piece.link.delivery.own.get("parts", [{}])[0] for piece in pieces)
        and len(region.labels) > 1
    )
    if len(drawn) > 1 and not (region.merge or by_label):
        raise Refusal(
            f"there are several candidates ({_listed([piece.name for piece in drawn.values()])}), so "
            "none is used for now; name one under 'regions', remove the outdated files, or set the region's "
            "'merge: true'"
        )
    return [drawn[key] for key in sorted(drawn)]


def _part(piece: Piece, region: Region) -> Part:
    link, delivery = piece.link, piece.link.delivery
    assembly, grid = link.drawn_on.image.job.assembly, link.drawn_on.volume.grid
    assert grid
    drawn_on = Layout(grid, assembly.layout.offsets if isinstance(assembly, SeriesImage) else ())
    file = mask_file(link)
    if delivery.contents.kind == "file":
        named = bool(delivery.assignment.region)
        return Part("label map", 0, drawn_on, region.threshold, file, region.labels, named, piece.names)
    if file.ambiguous:
        raise Refusal(UNNAMED_PHASE)
    return Part(
        delivery.own["format"],
        piece.number,
        drawn_on,
        region.threshold,
        None if delivery.contents.header else file,
    )


def policy_flags(facts: dict[str, Any], region: Region) -> Iterator[str]:
    """Apply the region's policies, and word what they let through."""
    if facts["voxel_count"] < region.min_voxels:
        raise Refusal(
            f"it has only {facts['voxel_count']} voxel(s) on the image's grid; correct the mask, "
            f"or lower the region's 'min_voxels' from {region.min_voxels}"
        )
    if facts["lesions"] > 1:
        lesions = f"it has {facts['lesions']} disconnected lesions"
        if region.lesions == "refuse":
            raise Refusal(f"{lesions}; correct the mask, or set the region's 'lesions' to all or largest")
        yield f"{lesions}; kept {'all' if region.lesions == 'all' else 'the largest'}"
    if facts["touches_border"]:
        if region.border == "refuse":
            raise Refusal(
                "it touches the image's border; deliver a wider image, or set the region's 'border: flag'"
            )
        yield "it touches the image's border"


def _listed(names: list[str]) -> str:
    return listing((f"'{name}'" for name in sorted(names)), most=SHOWN_NAMES)
