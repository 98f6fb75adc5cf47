"""Draws an image in three planes, with a mask's outline, another image's edges, or its bias field."""

import io
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from radlake.imaging.geometry import bounding_box
from radlake.imaging.volume import Volume

Array = NDArray[Any]

TILE = 240
"""Pixels along each side of a slice."""
OUTLINE = (255, 100, 0)
EDGES = (255, 60, 60)
FULL_BIAS = 1.3
"""The factor at which the colour of a bias field saturates."""
_EDGE_SHARE = 0.2

_Paint = Callable[[Image.Image, Array, Array], None]
"""Adds to a tile, given the slices of the image and of the other volume."""


def outlined(image: Volume, mask: Volume) -> bytes:
    """Outline a mask in the slices through its largest cross-sections. Both volumes are oriented to LPS."""
    inside = mask.array > 0
    if not inside.any():
        return plain(image)
    box = bounding_box(inside)
    areas = [inside[box].sum(axis=others) for others in ((1, 2), (0, 2), (0, 1))]
    widest = [part.start + int(area.argmax()) for part, area in zip(box, areas, strict=True)]
    return _strip(image, inside, widest, _outline)


def with_edges(image: Volume, target: Volume) -> bytes:
    """Draw the target's edges on an image that was registered to it."""
    return _strip(image, target.array, _middle(target), _edges)


def with_bias(corrected: Volume, delivered: Volume) -> bytes:
    """Tint an image red where it was too bright as delivered, and blue where it was too dark."""
    return _strip(corrected, delivered.array, _middle(corrected), _bias)


def plain(image: Volume) -> bytes:
    """Draw an image alone."""
    return _strip(image, image.array, _middle(image), lambda *_: None)


def _middle(image: Volume) -> list[int]:
    """Find the centre of what is brighter than average."""
    steps = np.maximum(np.array(image.array.shape) // 32, 1)
    coarse = np.nan_to_num(image.array[tuple(slice(None, None, step) for step in steps)])
    return [
        int(each) for each in np.argwhere(coarse >= min(coarse.mean(), coarse.max())).mean(axis=0) * steps
    ]


def _strip(image: Volume, other: Array, position: Sequence[int], paint: _Paint) -> bytes:
    def slices(array: Array) -> list[Array]:
        planes = (
            np.moveaxis(array, axis, 0)[index][:: -1 if axis else 1] for axis, index in enumerate(position)
        )
        return [np.nan_to_num(plane.astype(np.float32)) for plane in planes]

    planes, strip = slices(image.array), Image.new("RGB", (3 * TILE, TILE))
    window = np.percentile(np.concatenate([plane.ravel() for plane in planes]), [0.5, 99.7])
    for axis, (plane, beside) in enumerate(zip(planes, slices(other), strict=True)):
        extent = np.delete(np.multiply(other.shape, image.spacing_mm[::-1]), axis)
        height, width = np.maximum(np.round(TILE * extent / extent.max()).astype(int), 1).tolist()
        grey = Image.fromarray(np.interp(plane, window, [0, 255]).astype(np.uint8))
        tile = grey.resize((width, height), Image.Resampling.BILINEAR).convert("RGB")
        paint(tile, plane, beside)
        strip.paste(tile, (axis * TILE + (TILE - width) // 2, (TILE - height) // 2))
    jpeg = io.BytesIO()
    strip.save(jpeg, "JPEG", quality=85, subsampling=0)
    return jpeg.getvalue()


def _resized(plane: Array, tile: Image.Image, how: Image.Resampling = Image.Resampling.BILINEAR) -> Array:
    return np.asarray(Image.fromarray(plane.astype(np.float32)).resize(tile.size, how))


def _around(inside: Array) -> Array:
    return np.asarray(ndimage.maximum_filter(inside, 3) & ~inside)


def _outline(tile: Image.Image, _: Array, inside: Array) -> None:
    # Averaging, so that a region smaller than a pixel is still outlined.
    tile.paste(OUTLINE, mask=Image.fromarray(_around(_resized(inside, tile, Image.Resampling.BOX) > 0)))


def _edges(tile: Image.Image, _: Array, target: Array) -> None:
    """Keep the steepest of the lines along which the smoothed target's Laplacian changes sign."""
    smooth = ndimage.gaussian_filter(_resized(target, tile), 2)
    slope = np.hypot(ndimage.sobel(smooth, 0), ndimage.sobel(smooth, 1))
    concave = ndimage.laplace(smooth) < 0
    lines = ndimage.binary_dilation(concave) & ~concave & (slope > np.quantile(slope, 1 - _EDGE_SHARE))
    tile.paste(EDGES, mask=Image.fromarray(lines))


def _bias(tile: Image.Image, corrected: Array, delivered: Array) -> None:
    tissue = (corrected > 0.1 * np.percentile(corrected, 99)) & (delivered > 0) & (corrected > 0)
    field = np.log(np.divide(delivered, corrected, out=np.ones_like(corrected), where=tissue))
    strength = _resized(np.clip(field / np.log(FULL_BIAS), -1, 1), tile)
    for colour, own in (((255, 30, 0), strength), ((0, 90, 255), -strength)):
        tile.paste(colour, mask=Image.fromarray((200 * own.clip(0, 1)).astype(np.uint8)))
