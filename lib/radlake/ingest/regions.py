"""Matches the study's regions with what the masks of one scan hold."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from radlake.errors import Refusal
from radlake.ingest.account import Account
from radlake.ingest.choice import Scan
from radlake.ingest.jobs import Job, Outcome, Results
from radlake.ingest.links import Held, Link
from radlake.ingest.recipes import UNNAMED_PHASE, MaskFile, Part, RegionMask, SeriesImage
from radlake.ingest.series import IMPATIENT
from radlake.keys import NONE
from radlake.readers.dicom_stacks import Incomplete, Layout
from radlake.readers.rtstruct import Overhang
from radlake.readers.source_options import Region, matches

LISTED = 30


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

    outcome: Outcome
    pieces: list[Piece]


def mask_file(link: Link) -> MaskFile:
    """Say how to read a file for the phase of its scan."""
    offer, image = link.offer, link.drawn_on.image
    ambiguous = image.phases > 1 and not (offer.claim.phase or offer.source.masks_span_phases)
    return MaskFile(offer.source.nifti_transform, image.frame, ambiguous)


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
    results: Results
    account: Account
    shared: dict[str, Found] = field(default_factory=dict)

    def find(self) -> dict[str, Found]:
        """Return the accepted regions by name, and record every verdict."""
        self._check_whole()
        stated = [*(link.offer.claim.region or NONE for link in self.links), *self.shared]
        regions = self.declared or dict.fromkeys(sorted(stated), Region.model_validate({}))
        return {name: found for name, region in regions.items() if (found := self._region(name, region))}

    def _check_whole(self) -> None:
        for link in self.links:
            if link.missing_slices and self._may_wait(link):
                self._hold(link, f"{link.missing_slices} slice(s) that its outlines refer to are missing")

    def _may_wait(self, link: Link) -> bool:
        image = link.drawn_on.image
        own = link.scan is self.scan and link.drawn_on is self.scan.main and not link.by_frame
        return own and bool(image.item.series) and image.item.present and image.offer.source.wait

    def _hold(self, link: Link, why: str) -> None:
        raise Held(
            self.scan, f"{why}; {IMPATIENT}", link.offer.item, Incomplete("its series seems half copied")
        )

    def _region(self, name: str, region: Region) -> Found | None:
        about = f"{self.scan.main.image.identity}" + ("" if name == NONE else f", region {name}")
        links = sorted(
            (link for link in self.links if self._offers(link, name, region)), key=lambda link: link.rank
        )
        pieces = [piece for link in links for piece in self._pieces(link, name, region)]
        if not pieces and name in self.shared:
            return self._attempt(self.shared[name].pieces, region, about)
        if not pieces:
            for link in links:
                self.account.decline(link.offer.item, self._no_match(link, name, region), about)
        pieces = [piece for piece in pieces if piece.link.by_frame == pieces[0].link.by_frame]
        present, gone = (
            [piece for piece in pieces if piece.link.offer.item.present is there] for there in (True, False)
        )
        # A file that has left is corrected by one that is there, but still adds other names to a merger.
        staying = [
            piece for piece in gone if region.merge and piece.name not in {new.name for new in present}
        ]
        if present and (found := self._attempt(present + staying, region, about)):
            self.account.replaced.update(piece.link.offer.item for piece in gone)
            return found
        return self._attempt(gone, region, about) if gone else None

    def _offers(self, link: Link, name: str, region: Region) -> bool:
        stated = link.offer.claim.region
        if not self.declared:
            return (stated or NONE) == name
        return stated is None or matches(stated, (name, *region.names))

    def _pieces(self, link: Link, name: str, region: Region) -> list[Piece]:
        offer = link.offer
        alone = len(self.declared) <= 1 or offer.claim.region is not None
        if offer.entry.kind == "file":
            names = region.names or ((name,) if self.declared else ())
            return (
                [Piece(link, offer.item.name, 0, offer.entry.digest, names)] if alone or region.labels else []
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
        if link.offer.entry.kind == "file":
            return Refusal(
                f"the study has several regions; give '{name}' its label numbers, as in '{name}: [1]'"
            )
        held = _listed([part["name"] for part in _parts(link)])
        wanted = _listed(list(region.names or (name,)))
        if not self.declared:
            return Refusal(f"none of its regions ({held}) has a closed outline; outline one")
        return Refusal(f"none of its regions ({held}) matches {wanted}; add the local name to 'regions'")

    def _attempt(self, pieces: list[Piece], region: Region, about: str) -> Found | None:
        try:
            distinct = _distinct(pieces, region)
            outcome = self._outcome(distinct, region)
            flags = list(policy_flags(outcome.facts, region)) if outcome.grid else []
        except Refusal as refusal:
            link = pieces[0].link
            if isinstance(refusal, Overhang) and link.missing_slices is None and self._may_wait(link):
                self._hold(link, "its outlines reach beyond its first or last slice")
            for piece in pieces:
                self.account.decline(piece.link.offer.item, refusal, about)
            return None
        for piece in pieces:
            link = piece.link
            origin = [f"from '{piece.name}'"] if link.offer.entry.kind == "structures" else []
            origin += ["drawn on the CT, whose frame of reference it shares"] * (link.scan is not self.scan)
            self.account.accept(link.offer.item, about, [*origin, *link.notes, *outcome.notes, *flags])
        return Found(outcome, pieces)

    def _outcome(self, pieces: list[Piece], region: Region) -> Outcome:
        image = self.scan.main.outcome
        if image.grid is None or any(piece.link.drawn_on.outcome.grid is None for piece in pieces):
            return Outcome("", "")
        parts = tuple(_part(piece, region) for piece in pieces)
        recipe = RegionMask(parts, image.grid, region.lesions == "largest", image.facts.get("finite", True))
        blobs = tuple(piece.link.offer.blob._replace(digest=piece.digest or "") for piece in pieces)
        main = self.scan.main.image
        return self.results.get(Job(main.job.person_id, recipe, blobs, image.blank), main.identity.visit)


def _parts(link: Link) -> Iterator[dict[str, Any]]:
    """A file's named regions; if they lie in several frames of reference, only those in its image's."""
    own, frame = link.offer.own, link.drawn_on.image.header.get("frame")
    return (part for part in own["parts"] if len(own["frames"]) < 2 or not frame or part["frame"] == frame)


def _distinct(pieces: list[Piece], region: Region) -> list[Piece]:
    drawn = {piece.digest: piece for piece in pieces if piece.digest}
    if not drawn:
        raise Refusal(f"'{pieces[0].name}' is a point or an open line, or has no outline; outline it")
    by_label = (
        all("label" in piece.link.offer.own.get("parts", [{}])[0] for piece in pieces)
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
    link, offer = piece.link, piece.link.offer
    recipe, grid = link.drawn_on.image.job.recipe, link.drawn_on.outcome.grid
    assert grid
    drawn_on = Layout(grid, recipe.layout.offsets if isinstance(recipe, SeriesImage) else ())
    file = mask_file(link)
    if offer.entry.kind == "file":
        named = bool(offer.claim.region)
        return Part("label map", 0, drawn_on, region.threshold, file, region.labels, named, piece.names)
    if file.ambiguous:
        raise Refusal(UNNAMED_PHASE)
    return Part(
        offer.own["format"], piece.number, drawn_on, region.threshold, None if offer.entry.header else file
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
    return ", ".join(f"'{name}'" for name in sorted(names)[:LISTED]) + (", …" if len(names) > LISTED else "")
