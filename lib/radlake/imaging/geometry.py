"""Voxel grids in patient coordinates, and placing a mask on an image's grid."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from radlake.errors import Refusal
from radlake.imaging.volume import Volume

MAX_VOXELS = 2**29
"""The most voxels in one file or series: 512 × 512 × 2,048."""
MAX_BYTES = 2**30
"""The most that the voxels of one file or series may take in memory."""
ROUNDING_VOXELS = 0.05
"""Voxel centres this close, anywhere on a grid, are the same centre."""
ROUNDING_COSINE = 1e-3
"""Axes whose cosine is below this are perpendicular."""
PLANES = ("sagittal", "coronal", "axial")

Floats = NDArray[np.floating[Any]]


def check_size(shape: tuple[int, ...], itemsize: int) -> None:
    """Refuse an array beyond the limits, before anything is allocated for it."""
    voxels = np.prod(shape, dtype=float)
    if not 0 < voxels <= MAX_VOXELS or voxels * itemsize > MAX_BYTES:
        raise Refusal(
            f"it declares {' × '.join(map(str, shape))} voxels of {itemsize} bytes, and an image must hold "
            f"1 to {MAX_VOXELS:,} voxels in at most {MAX_BYTES >> 20:,} MiB; crop it or export it again"
        )


@dataclass(frozen=True)
class Grid:
    """A volume without its voxels: `shape` is z, y, x and the rest is as in `Volume`."""

    shape: tuple[int, ...]
    spacing_mm: tuple[float, ...]
    origin_mm: tuple[float, ...]
    direction: tuple[float, ...]

    @classmethod
    def of(cls, volume: Volume | Grid) -> Grid:
        """Return a volume's grid."""
        if isinstance(volume, Grid):
            return volume
        return cls(volume.array.shape, volume.spacing_mm, volume.origin_mm, volume.direction)

    @classmethod
    def from_affine(cls, shape: tuple[int, ...], affine: Floats) -> Grid:
        """Split a 4 × 4 matrix from x, y, z indices to LPS, repairing rounding and refusing shear."""
        spacing = np.linalg.norm(affine[:3, :3], axis=0)
        if not (np.isfinite(affine).all() and spacing.all()):
            raise Refusal("its voxel size or position is zero or not a number; export it again")
        direction = affine[:3, :3] / spacing
        skew = np.abs(direction.T @ direction - np.eye(3)).max()
        if skew > ROUNDING_COSINE:
            raise Refusal(
                f"its axes are sheared by {np.degrees(np.arcsin(min(skew, 1))):.1f}°; "
                "resample it to perpendicular axes"
            )
        if skew > 1e-12:
            left, _, right = np.linalg.svd(direction)
            direction = left @ right
        return cls(shape, *(tuple(part.ravel().tolist()) for part in (spacing, affine[:3, 3], direction)))

    def filled(self, array: NDArray[Any]) -> Volume:
        """Put voxels on this grid."""
        return Volume(array, self.spacing_mm, self.origin_mm, self.direction)

    @property
    def affine(self) -> Floats:
        """The 4 × 4 matrix from x, y, z indices to LPS millimetres."""
        matrix = np.eye(4)
        matrix[:3, :3] = np.reshape(self.direction, (3, 3)) * self.spacing_mm
        matrix[:3, 3] = self.origin_mm
        return matrix

    @property
    def plane(self) -> str:
        """The anatomical plane nearest to that of the slices."""
        return PLANES[int(np.abs(self.direction[2::3]).argmax())]

    def indices(self, points_mm: Floats) -> Floats:
        """Convert n × 3 patient coordinates to fractional x, y, z indices."""
        return moved(points_mm, np.linalg.inv(self.affine))

    def corners(self, margin: float = 0.0) -> Floats:
        """The x, y, z indices of the eight corner voxels, moved outwards by a margin."""
        return np.array(list(product(*((-margin, size - 1 + margin) for size in self.shape[::-1]))))

    def outside(self, points_mm: Floats, *, what: str = "the region") -> Refusal:
        """Word the refusal of points that leave this grid, with both extents."""
        return Refusal(
            f"{what} lies outside the image, wholly or in part: it spans {_extent(points_mm)} and the image "
            f"{_extent(moved(self.corners(0.5), self.affine))}; deliver the mask drawn on this image"
        )


def moved(points: Floats, matrix: Floats) -> Floats:
    """Apply a 4 × 4 matrix to n × 3 points."""
    return points @ matrix[:3, :3].T + matrix[:3, 3]


def _extent(points_mm: Floats) -> str:
    spans = zip("xyz", points_mm.min(axis=0), points_mm.max(axis=0), strict=True)
    return ", ".join(f"{axis} {low:.1f} to {high:.1f}" for axis, low, high in spans) + " mm"


def bounding_box(array: NDArray[Any]) -> tuple[slice, ...]:
    """The smallest box that holds every non-zero voxel; it is empty when there is none."""
    box = []
    # For bytes, `max` uses vector instructions and `any` does not.
    rest = array.view(np.uint8) if array.dtype == np.bool_ else array
    combine = np.maximum if rest.dtype == np.uint8 else np.logical_or
    for _ in range(array.ndim):
        (used,) = combine.reduce(rest, tuple(range(1, rest.ndim)), initial=0).nonzero()
        if not len(used):
            return (slice(0, 0),) * array.ndim
        box.append(slice(int(used[0]), int(used[-1]) + 1))
        rest = combine.reduce(rest[box[-1]])
    return tuple(box)


def same_lattice(first: Grid, second: Grid) -> bool:
    """Tell whether two grids differ only by rounding, axis order, flips and cropping."""
    matrix = np.linalg.inv(second.affine) @ first.affine
    whole = np.rint(matrix)
    permutes = all((np.abs(whole[:3, :3]).sum(axis=axis) == 1).all() for axis in (0, 1))
    drift = moved(first.corners(), matrix) - moved(first.corners(), whole)
    return permutes and bool(np.abs(drift).max() <= ROUNDING_VOXELS)


def align_mask(mask: Volume, image: Volume | Grid, *, clip: bool = False) -> Volume:
    """Place a mask on an image's grid by position in the patient.

    Grids that differ only by rounding, axis order, flips or cropping are matched voxel for voxel.
    Otherwise each image voxel takes the value of the nearest mask voxel.

    Args:
        mask: Voxels of any type, with zero as background.
        image: The image, or just its grid.
        clip: Drop what lies outside the image instead of refusing it.

    Raises:
        Refusal: Part of the foreground lies outside the image; with `clip`, all of it.
    """
    source, target = Grid.of(mask), Grid.of(image)
    if source == target:
        return mask
    placed = np.zeros(target.shape, mask.array.dtype)
    box = bounding_box(mask.array)
    crop = mask.array[box]
    if not crop.size:
        return target.filled(placed)
    start = np.eye(4)
    start[:3, 3] = [part.start for part in box[::-1]]
    matrix = np.linalg.inv(target.affine) @ source.affine
    exact = same_lattice(source, target)
    matrix = (np.rint(matrix) if exact else matrix) @ start
    ends = moved(_row_ends(crop), matrix)
    # A coarse voxel may overhang the image by half of its own size.
    slack = 0.5 if exact else np.maximum(0.5, np.abs(matrix[:3, :3]).sum(axis=1) / 2) + ROUNDING_VOXELS
    beyond = ((ends < -slack) | (ends > np.array(target.shape[::-1]) - 1 + slack)).any()
    if clip or not beyond:
        _paste_nearest(crop, matrix, placed)
    if beyond and not placed.any():
        raise target.outside(moved(ends, target.affine))
    return target.filled(placed)


def _row_ends(crop: NDArray[Any]) -> Floats:
    """The x, y, z indices of the first and last foreground voxel of each row, which span its hull."""
    inside = crop != 0
    z, y = np.nonzero(inside.any(axis=2))
    rows = inside[z, y]
    first, last = rows.argmax(axis=1), crop.shape[2] - 1 - rows[:, ::-1].argmax(axis=1)
    return np.concatenate([np.column_stack([x, y, z]) for x in (first, last)]).astype(float)


def _paste_nearest(crop: NDArray[Any], matrix: Floats, placed: NDArray[Any]) -> None:
    """Fill the part of `placed` that the crop covers; `matrix` takes the crop's indices to its own."""
    from scipy import ndimage

    reach = moved(Grid.of(Volume(crop)).corners(0.5), matrix)[:, ::-1]
    low = np.clip(np.floor(reach.min(axis=0)), 0, placed.shape).astype(int)
    high = np.clip(np.ceil(reach.max(axis=0)) + 1, 0, placed.shape).astype(int)
    window = placed[tuple(map(slice, low, high))]
    if window.size:
        inverse = np.linalg.inv(matrix)
        linear = inverse[:3, :3][::-1, ::-1]
        # The nudge sends every centre that lies halfway between two voxels the same way, as ITK does.
        offset = linear @ low + inverse[:3, 3][::-1] + 1e-6
        window[...] = ndimage.affine_transform(
            crop, linear, offset, window.shape, order=0, mode="grid-constant"
        )
