"""Draws the first pictures, reading the voxels of those alone, and lists the next."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple, Protocol

import numpy as np

from radlake.imaging.agreement import agreement_figure
from radlake.imaging.geometry import bounding_box
from radlake.imaging.resampling import reorient
from radlake.imaging.volume import Volume
from radlake.report.html import render
from radlake.report.pictures import drawing
from radlake.report.pictures.choice import (
    LEAST_AGREEMENT,
    MISFIT_WEIGHT,
    MISFITS,
    Flag,
    Picture,
    list_pictures,
)
from radlake.report.source import Source

MOST_DRAWN = 48
MOST_LISTED = 2_000
MOST_ON_BACKGROUND = 0.1
_AT_ONCE = 2
"""Pictures that are drawn together. Each holds two whole volumes."""


class Stored(Protocol):
    """The address of a volume."""

    def load(self) -> Volume:
        """Read its voxels."""


class Drawn(NamedTuple):
    """A picture as the page shows it. Only a mask has a volume."""

    picture: Picture
    jpeg: bytes
    volume_ml: float | None = None


def picture_page(
    name: str,
    lake: Source,
    locate: Callable[[Iterable[str]], Mapping[str, Stored]],
    *,
    subject: str | None = None,
    most: int = MOST_DRAWN,
) -> tuple[bytes, int]:
    """Return the page of a study, or of one subject, and how many pictures are flagged.

    Args:
        locate: Finds volumes by their keys.
        most: How many pictures to draw.
    """
    pictures, n_pictures, n_flagged = list_pictures(lake, most=most + MOST_LISTED, subject=subject)
    first, rest = pictures[:most], pictures[most:]
    stored = locate(key for each in first for key in (each.image_key, each.other_key))
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        drawn = list(
            pool.map(lambda it: draw(it, stored[it.image_key].load(), stored[it.other_key].load()), first)
        )
    n_flagged += sum(bool(each.picture.flags) for each in drawn) - sum(bool(each.flags) for each in first)
    drawn.sort(key=lambda each: -sum(flag.weight for flag in each.picture.flags))
    counts = {"n_pictures": n_pictures, "n_flagged": n_flagged}
    return render("overlays.html", name=name, drawn=drawn, listed=rest, **counts), n_flagged


def draw(picture: Picture, image: Volume, other: Volume) -> Drawn:
    """Draw a picture, and add the flags that only its voxels show."""
    image, other = reorient(image), reorient(other)
    if picture.kind == "scan" or image.array.shape != other.array.shape:
        return Drawn(picture, drawing.plain(image))
    picture = replace(picture, flags=(*_voxel_flags(picture, image, other), *picture.flags))
    if picture.kind == "registration":
        return Drawn(picture, drawing.with_edges(image, other))
    if picture.kind == "bias field":
        return Drawn(picture, drawing.with_bias(image, other))
    return Drawn(picture, drawing.outlined(image, other), np.count_nonzero(other.array) * other.voxel_ml)


def _voxel_flags(picture: Picture, image: Volume, other: Volume) -> Iterator[Flag]:
    if picture.kind in MISFITS and not picture.measured:
        for value in agreement_figure(image, other).values():
            yield from [Flag(MISFIT_WEIGHT, MISFITS[picture.kind])] * (value < LEAST_AGREEMENT[picture.kind])
    if picture.kind == "region":
        box = bounding_box(other.array)
        share = float(np.mean(image.array[box][other.array[box] > 0] == np.nanmin(image.array)))
        if share > MOST_ON_BACKGROUND:
            yield Flag(5 + 5 * share, f"{share:.0%} of it lies on empty background")
