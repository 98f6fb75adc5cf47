"""How far zones lie from the region's edge (Thibault et al. 2014)."""

import numpy as np

from radlake.features.glszm import Zones
from radlake.features.memo import remembered
from radlake.features.region import Region
from radlake.imaging.field import Array, relative_to
from radlake.jit import kernel


@remembered
def edge_distances(region: Region, outline: Region | None, axes: tuple[int, ...]) -> Array:
    """Count each voxel's fewest steps along `axes`, which include x, to a voxel outside the outline.

    None stands for the region's own outline, which it could not remember without referring to itself.
    """
    outline = outline or region
    padded = outline.lattice(1).padded
    distances = np.zeros(padded.shape, np.uint16)
    starts, lengths = outline.lattice(1).spans
    _along_spans((starts.T + 1) @ padded.strides, lengths, distances.ravel())
    _sweep(distances)
    if 0 in axes:
        _sweep(distances.reshape(1, len(padded), -1))
    within: Array = distances[1:-1, 1:-1, 1:-1][relative_to(region.box, outline.box)][region.inside]
    return within


def zone_distances(zones: Zones, distances: Array) -> Array:
    """Return the least distance among each zone's voxels."""
    least = np.full(len(zones.sizes), np.iinfo(np.uint16).max, np.uint32)
    _least(zones.of_voxel, distances, least)
    return least


@kernel
def _along_spans(starts: Array, lengths: Array, distances: Array) -> None:
    for span in range(len(starts)):
        own = distances[starts[span] : starts[span] + lengths[span]]
        for index in range(len(own)):
            own[index] = min(index + 1, len(own) - index)


@kernel
def _sweep(distances: Array) -> None:
    """Let distances grow by at most 1 a step along the middle axis, forwards and then backwards."""
    last = distances.shape[1] - 1
    for block in range(len(distances)):
        for step in range(2 * last):
            own = distances[block, last - abs(last - step - 1)]
            previous = distances[block, last - abs(last - step)]
            for index in range(len(own)):
                own[index] = min(own[index], np.uint16(previous[index] + 1))


@kernel
def _least(zones: Array, distances: Array, least: Array) -> None:
    for voxel in range(len(zones)):
        least[zones[voxel]] = min(least[zones[voxel]], np.uint32(distances[voxel]))
