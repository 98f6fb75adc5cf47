"""Distances from a region's outline, in millimetres."""

from collections.abc import Sequence

import numpy as np

from radlake.imaging.field import Array


def distance_to(
    chosen: Array, spacing_mm: Sequence[float], reach_mm: float, *, to_faces: bool = False
) -> Array:
    """Give each voxel's Euclidean distance to the nearest chosen one, as float32.

    For a short reach this takes a fraction of the time of a whole distance transform.

    Args:
        chosen: Booleans. Nothing beyond the array counts as chosen.
        spacing_mm: Voxel size along each axis of the array. No path runs along an infinite one.
        reach_mm: Distances up to this are exact. A longer one may come out too long, or infinite.
        to_faces: Measure to the chosen voxels' faces instead of their centres.
    """
    squares = np.where(chosen, np.float32(0), np.float32(np.inf))
    for axis, side in enumerate(spacing_mm):
        before, after = squares.copy().swapaxes(0, axis), squares.swapaxes(0, axis)
        for step in range(1, len(before)):
            if (length := (step - to_faces / 2) * side) > reach_mm:
                break
            further = before + np.float32(length**2)
            np.minimum(after[step:], further[:-step], out=after[step:])
            np.minimum(after[:-step], further[step:], out=after[:-step])
    return np.asarray(np.sqrt(squares, out=squares))
