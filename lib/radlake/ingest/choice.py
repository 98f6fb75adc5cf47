"""Chooses each scan's image among its candidates."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from radlake.errors import Refusal, listing
from radlake.imaging.geometry import PLANES
from radlake.ingest.account import Account
from radlake.ingest.assembly import SeriesImage
from radlake.ingest.candidates import Image
from radlake.ingest.readings import Readings, StoredVolume
from radlake.readers.grouping import grouped

SHOWN_CANDIDATES = 6


@dataclass(frozen=True)
class Chosen:
    """An image and its stored volume; `copies` are all the candidates with those very voxels."""

    copies: list[Image]
    volume: StoredVolume

    @property
    def image(self) -> Image:
        """The copy that speaks for the others."""
        return self.copies[0]


@dataclass(frozen=True)
class Scan:
    """An accepted scan, with the stacks in other planes that it will be reconstructed from."""

    main: Chosen
    stacks: list[Chosen] = field(default_factory=list)


def _slices(image: Image) -> int:
    return len(image.job.assembly.picks) if isinstance(image.job.assembly, SeriesImage) else 0


def _is_stack(image: Image) -> bool:
    flat = image.header.get("acquisition_type") != "3D"
    return flat and image.plane is not None and image.columns["modality"] in ("MR", None)


def _number(image: Image) -> float:
    """The candidates for a scan share a day, on which series are numbered in order."""
    return image.header.get("number") or 0


_SCORES: dict[str, Callable[[Image], Any]] = {
    "3d": lambda image: image.header.get("acquisition_type") == "3D",
    "original": lambda image: not image.header.get("image_type", "").startswith("DERIVED"),
    "thinnest": lambda image: -round(image.header.get("thickness_mm") or 1e3, 2),
    "most_slices": _slices,
    "latest": _number,
    "earliest": lambda image: -_number(image),
}


@dataclass(frozen=True)
class Chooser:
    """Applies a source's `prefer`, never the order of arrival.

    Attributes:
        outlined: The series and planes that some mask was drawn on.
        reconstruct: Whether stacks in several planes are wanted together.
    """

    readings: Readings
    account: Account
    outlined: set[str]
    reconstruct: bool

    def choose(self, images: list[Image]) -> Scan | None:
        """Pick the image, and any further stacks, among the candidates for one scan."""
        images = sorted(images, key=lambda image: (image.item.name, image.job.key))
        stacked = self.reconstruct and all(map(_is_stack, images))
        planes = grouped(images, lambda image: image.plane if stacked else None)
        chosen = [one for candidates in planes.values() if (one := self._best(candidates))]
        order = {plane: rank for rank, plane in enumerate(PLANES)}
        chosen.sort(
            key=lambda one: (self._score("outlined", one.image), order.get(one.image.plane or "", -1))
        )
        return Scan(chosen[-1], chosen[-2::-1]) if chosen else None

    def _score(self, preference: str, image: Image) -> Any:
        if preference == "outlined":
            return bool({*image.series, image.delivery.assignment.plane} & self.outlined)
        return image.plane == preference if preference in PLANES else _SCORES[preference](image)

    def _best(self, pool: list[Image]) -> Chosen | None:
        """The best candidate that can be read. Among equals, one that is there corrects one that has left."""
        prefer = pool[0].delivery.source.prefer
        scores = {image: [self._score(preference, image) for preference in prefer] for image in pool}
        while pool:
            top = max(scores[image] for image in pool)
            best = [image for image in pool if scores[image] == top]
            contenders = [image for image in best if image.item.present] or best
            earlier = [image for image in best if image not in contenders]
            pool = [image for image in pool if image not in contenders]
            readable = self._readable(contenders)
            if not readable:
                continue
            if len(readable) == 1:
                self._pass_over(pool, earlier)
                return readable[0]
            self._refuse_tie([image for one in readable for image in one.copies], earlier)
            pool = earlier
        return None

    def _readable(self, images: list[Image]) -> list[Chosen]:
        by_content: dict[str, Chosen] = {}
        for image in images:
            try:
                volume = self.readings.get(image.job, image.identity.scan_id, f"stack {image.plane}", "image")
                by_content.setdefault(volume.content, Chosen([], volume)).copies.append(image)
            except Refusal as refusal:
                self.account.decline(image.item, refusal, str(image.identity))
        return list(by_content.values())

    def _pass_over(self, images: list[Image], replaced: list[Image]) -> None:
        self.account.replaced.update(image.item for image in replaced)
        for image in images:
            prefer = ", ".join(image.delivery.source.prefer)
            self.account.record(image.item, "ignored", f"'prefer: [{prefer}]' chose another {image.identity}")

    def _refuse_tie(self, images: list[Image], earlier: list[Image]) -> None:
        listed = listing(dict.fromkeys(image.item.name for image in images + earlier), most=SHOWN_CANDIDATES)
        reason = (
            f"several different images could be {images[0].identity} ({listed}); choose with the source's "
            "'prefer' or 'series', tell visits apart with 'visit_from', or remove all but one"
        )
        for image in images:
            self.account.record(image.item, "refused", reason)
