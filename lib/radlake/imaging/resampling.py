"""Moves volumes between grids.

A transform is a 4 × 4 matrix in patient coordinates that, as in ITK, takes points of the grid being
filled to points of the volume being read.

With `double=False` a function works in single precision, which is faster. Frozen studies rely on the last
digits that double precision gives.
"""

from itertools import product

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray
from scipy import ndimage

from radlake.imaging.field import Box
from radlake.imaging.geometry import Floats, Grid, bounding_box, moved
from radlake.imaging.interpolation import gather_cubic, gather_linear
from radlake.imaging.rows import exchange_linear, replace_by_cubic, start_and_steps
from radlake.imaging.separable import along, along_band
from radlake.imaging.volume import Volume

Matrix = Floats
UNMOVED: Matrix = np.eye(4)
SAME_VOXEL = 1e-3
"""Voxel centres closer than this share of a voxel need no interpolation."""


def inverse(transform: Matrix) -> Matrix:
    """Return the transform that runs the other way."""
    return np.linalg.inv(transform).astype(np.float64)


def positions(mask: Volume) -> Floats:
    """Return the patient coordinates of a mask's voxels, one a row."""
    box = bounding_box(mask.array)
    indices = np.argwhere(mask.array[box]) + [part.start for part in box]
    return moved(np.asfortranarray(indices)[:, ::-1].astype(float), Grid.of(mask).affine)


def contains(grid: Grid, points: Floats) -> NDArray[np.bool_]:
    """Say which points lie in a grid's field of view."""
    index = grid.indices(points)
    return np.asarray(((index >= -0.5) & (index < np.array(grid.shape[::-1]) - 0.5)).all(axis=1))


def index_map(source: Volume | Grid, grid: Grid, transform: Matrix = UNMOVED) -> Matrix:
    """Return the map from the grid's indices to the source's."""
    return inverse(Grid.of(source).affine) @ transform @ grid.affine


def coincide(source: Volume, grid: Grid, transform: Matrix = UNMOVED) -> bool:
    """Say whether the source's voxels already lie on the grid's."""
    drift = moved(grid.corners(), index_map(source, grid, transform)) - grid.corners()
    return source.array.shape == grid.shape and bool(np.abs(drift).max() < SAME_VOXEL)


def resample_linear(
    source: Volume, grid: Grid, transform: Matrix = UNMOVED, *, double: bool = True
) -> Volume:
    """Interpolate linearly onto a grid, as float32; zero lies beyond the source."""
    voxels, out = np.ascontiguousarray(source.array, np.float32), np.zeros(grid.shape, np.float32)
    if double:
        gather_linear(voxels, index_map(source, grid, transform), out, (0, 0, 0))
    else:
        start, steps = start_and_steps(index_map(source, grid, transform))
        exchange_linear(voxels.reshape(-1), voxels.shape, start[None], steps, out, False)
    return grid.filled(out)


def resample_mask(mask: Volume, grid: Grid, transform: Matrix = UNMOVED) -> Volume:
    """Interpolate a mask linearly and keep the fullest voxels, as many as preserve its volume.

    A fixed threshold of one half would wear small lesions down.
    """
    to_mask, kept = index_map(mask, grid, transform), np.zeros(grid.shape, np.uint8)
    box = _reached(mask, to_mask, grid.shape)
    share = np.zeros(kept[box].shape, np.float32)
    corner = tuple(side.start for side in box)
    gather_linear(np.ascontiguousarray(mask.array, np.float32), to_mask, share, corner)
    touched = share[share > 0]
    count = min(round(float(touched.sum(dtype=np.float64))), touched.size)
    threshold = np.partition(touched, -count)[-count] if count else np.inf
    kept[box] = share >= threshold
    return grid.filled(kept)


def _reached(mask: Volume, to_mask: Matrix, shape: tuple[int, ...]) -> Box:
    """Return a box of a grid beyond which interpolating a mask gives zero."""
    corners = np.array(
        list(product(*((side.start - 1.0, side.stop) for side in bounding_box(mask.array)[::-1])))
    )
    indices = moved(corners, inverse(to_mask))[:, ::-1]
    first, last = (
        np.clip(np.rint(ends), 0, shape).astype(int).tolist() for ends in (indices.min(0), indices.max(0) + 1)
    )
    return tuple(map(slice, first, last))


def resample_cubic(source: Volume, grid: Grid, transform: Matrix = UNMOVED, *, double: bool = True) -> Volume:
    """Interpolate with a cubic B-spline onto a grid, as float32; zero lies beyond the source.

    The spline's ripples are kept within the source's range, and out of a background of zeros.
    """
    coefficients = ndimage.spline_filter(source.array, output=np.float32, mode="mirror")
    padded, to_source = np.pad(coefficients, 2, mode="reflect"), index_map(source, grid, transform)
    out = resample_linear(source.with_array(source.array != 0), grid, transform, double=double).array
    if double:
        gather_cubic(padded, to_source, out)
    else:
        start, steps = start_and_steps(to_source)
        replace_by_cubic(padded.reshape(-1), padded.shape, start + 1, steps, out)
    return grid.filled(np.clip(out, min(0.0, float(source.array.min())), float(source.array.max()), out=out))


def coverage(source: Volume, grid: Grid, transform: Matrix = UNMOVED) -> NDArray[np.bool_]:
    """Mark the grid's voxels that lie in the source's field of view."""
    single = regrid(source, (1, 1, 1)).filled(np.ones((1, 1, 1)))
    to_single = index_map(single, grid, transform)
    surely, possibly = (_spans(to_single, grid.shape, 0.5 + margin) for margin in (-1e-12, 1e-12))
    if not np.array_equal(surely, possibly):
        # Some voxel's centre lies on the border, where interpolation's own rounding must decide.
        return np.asarray(resample_linear(single, grid, transform).array > 0)
    columns = np.arange(grid.shape[2], dtype=np.int32)
    return np.asarray((columns >= surely[0]) & (columns < surely[1]))


def _spans(matrix: Matrix, shape: tuple[int, ...], reach: float) -> NDArray[np.int32]:
    """Return the start and stop of the part of each row that an index map takes into a cube about zero."""
    k, j = np.indices((*shape[:2], 1), sparse=True)[:2]
    start, stop = np.zeros((*shape[:2], 1)), np.full((*shape[:2], 1), float(shape[2]))
    for by_i, by_j, by_k, offset in matrix[:3]:
        at = by_j * j + by_k * k + offset
        ends = [(face - at) / (by_i or 1e-30) for face in (-reach, reach)]
        start, stop = np.maximum(start, np.minimum(*ends)), np.minimum(stop, np.maximum(*ends))
    spans = np.ceil(np.clip([start, stop], 0, shape[2])).astype(np.int32)
    return np.asarray(spans * (spans[0] < spans[1]))


def regrid(volume: Volume, shape: tuple[int, ...]) -> Grid:
    """Return a grid of another shape over the same field of view."""
    scale = (np.array(volume.array.shape) / shape)[::-1]
    origin = moved((scale - 1) / 2, Grid.of(volume).affine)
    return Grid(shape, tuple((scale * volume.spacing_mm).tolist()), tuple(origin.tolist()), volume.direction)


def shape_at(volume: Volume, voxel_mm: float) -> tuple[int, ...]:
    """Return the shape that divides a volume's field of view into voxels of nearly this size."""
    extent_mm = np.array(volume.array.shape) * volume.spacing_mm[::-1]
    return tuple(max(1, round(length / voxel_mm)) for length in extent_mm)


def shrink(volume: Volume, voxel_mm: float, *, double: bool = True) -> Volume:
    """Average into float32 voxels of nearly this size; axes that are already coarser stay as they are."""
    shape = tuple(map(min, volume.array.shape, shape_at(volume, voxel_mm)))
    array, multiply = volume.array, along if double else along_band
    for axis, (old, new) in enumerate(zip(volume.array.shape, shape, strict=True)):
        if new < old:
            edges = np.linspace(0, old, new + 1)[:, None] - np.arange(old)
            array = multiply(np.diff(np.clip(edges, 0, 1), axis=0) * (new / old), array, axis)
    return regrid(volume, shape).filled(np.ascontiguousarray(array, np.float32))


def reorient(volume: Volume, orientation: str = "LPS") -> Volume:
    """Flip and permute the axes so that they run as nearly as they can towards these sides."""
    if sitk.DICOMOrientImageFilter.GetOrientationFromDirectionCosines(volume.direction) == orientation:
        return volume
    return Volume.from_sitk(sitk.DICOMOrient(volume.to_sitk(), orientation))
