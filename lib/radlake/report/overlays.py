"""Draws masks on their images. The page holds patient data, so it stays in the lake."""

import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy.ndimage import binary_dilation

from radlake.imaging.geometry import bounding_box
from radlake.imaging.resampling import reorient
from radlake.imaging.volume import Volume
from radlake.report.html import render
from radlake.report.suspicion import Flag

TILE = 240
"""Pixels along each side of a slice."""
OUTLINE = (255, 196, 0)
MOST_ON_BACKGROUND = 0.1


@dataclass(frozen=True)
class Overlay:
    """One region's picture, and the reasons to look at it."""

    title: str
    volume_ml: float
    flags: list[Flag]
    jpeg: bytes


def draw_overlay(title: str, image: Volume, mask: Volume, flags: Sequence[Flag]) -> Overlay:
    """Outline a mask in three orthogonal slices, each through its largest cross-section."""
    image, mask = reorient(image), reorient(mask)
    inside, strip = mask.array > 0, Image.new("RGB", (3 * TILE, TILE))
    box = bounding_box(inside)
    areas = [inside[box].sum(axis=others) for others in ((1, 2), (0, 2), (0, 1))]
    widest = [part.start + int(area.argmax()) for part, area in zip(box, areas, strict=True)]
    planes = [
        np.nan_to_num(image.array.take(index, axis).astype(np.float32)) for axis, index in enumerate(widest)
    ]
    window = np.percentile(np.concatenate([plane.ravel() for plane in planes]), [0.5, 99.7])
    for axis, (index, plane) in enumerate(zip(widest, planes, strict=True)):
        extent = np.delete(np.multiply(inside.shape, image.spacing_mm[::-1]), axis)
        upright = slice(None, None, -1 if axis else 1)
        tile = _tile(np.interp(plane, window, [0, 255])[upright], inside.take(index, axis)[upright], extent)
        strip.paste(tile, (axis * TILE + (TILE - tile.width) // 2, (TILE - tile.height) // 2))
    jpeg = io.BytesIO()
    strip.save(jpeg, "JPEG", quality=85, subsampling=0)
    volume_ml = np.count_nonzero(inside) * mask.voxel_ml
    return Overlay(title, volume_ml, [*_on_background(image, inside), *flags], jpeg.getvalue())


def _tile(grey: NDArray[Any], inside: NDArray[np.bool_], extent_mm: NDArray[Any]) -> Image.Image:
    height, width = np.maximum(np.round(TILE * extent_mm / extent_mm.max()).astype(int), 1).tolist()
    tile = (
        Image.fromarray(grey.astype(np.uint8))
        .resize((width, height), Image.Resampling.BILINEAR)
        .convert("RGB")
    )
    # Averaging, so that a region smaller than a pixel is still outlined.
    shares = np.asarray(
        Image.fromarray(inside.astype(np.float32)).resize((width, height), Image.Resampling.BOX)
    )
    tile.paste(OUTLINE, mask=Image.fromarray(binary_dilation(shares > 0, np.ones((3, 3))) & (shares == 0)))
    return tile


def _on_background(image: Volume, inside: NDArray[np.bool_]) -> list[Flag]:
    share = np.count_nonzero(image.array[inside] == np.nanmin(image.array)) / np.count_nonzero(inside)
    flag = Flag(5 + 5 * share, f"{share:.0%} of it lies on empty background")
    return [flag] if share > MOST_ON_BACKGROUND else []


def overlay_page(name: str, overlays: Iterable[Overlay], *, n_regions: int, n_flagged: int) -> bytes:
    """Return the page, with the heaviest flags first.

    Args:
        name: The study's.
        overlays: Those to show.
        n_regions: How many regions the study has.
        n_flagged: How many of those that are not shown have a flag.
    """
    ordered = sorted(overlays, key=lambda overlay: -sum(flag.weight for flag in overlay.flags))
    n_flagged += sum(bool(overlay.flags) for overlay in ordered)
    return render("overlays.html", name=name, overlays=ordered, n_regions=n_regions, n_flagged=n_flagged)
