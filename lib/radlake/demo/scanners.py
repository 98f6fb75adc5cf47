"""Synthetic centres: how each one's scanner distorts an ideal image, and how it saves the result."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

Field = NDArray[np.floating[Any]]


@dataclass(frozen=True)
class Grid:
    """Voxels that fill a field of view centred on the origin; both tuples run z, y, x."""

    shape: tuple[int, ...]
    extent_mm: tuple[float, ...]

    @property
    def spacing_mm(self) -> NDArray[np.float64]:
        """Voxel size along z, y, x."""
        return np.array(self.extent_mm, np.float64) / np.array(self.shape, np.float64)

    def axes(self) -> list[Field]:
        """Return the voxel centres' z, y and x in millimetres, shaped to broadcast against each other."""
        lines = [
            (np.arange(n) - (n - 1) / 2) * step for n, step in zip(self.shape, self.spacing_mm, strict=True)
        ]
        return list(np.meshgrid(*(line.astype(np.float32) for line in lines), indexing="ij", sparse=True))

    def pattern(self, rng: np.random.Generator, scale_mm: float) -> Field:
        """Draw a smooth random field of unit variance. One seed gives one pattern at every resolution."""
        knots = [
            np.arange(-extent / 2 - scale_mm, extent / 2 + 2 * scale_mm, scale_mm)
            for extent in self.extent_mm
        ]
        field = rng.standard_normal([len(places) for places in knots], np.float32)
        for axis, places in zip(self.axes(), knots, strict=True):
            weights = np.exp(-(((axis.reshape(-1, 1) - places) / scale_mm) ** 2))
            weights /= np.linalg.norm(weights, axis=1, keepdims=True)
            field = np.tensordot(field, weights.astype(np.float32), axes=(0, 1))
        return field

    def save(self, voxels: NDArray[Any], path: Path) -> None:
        """Write voxels indexed [time,] z, y, x as NIfTI; x runs to the left, y to the back and z up."""
        steps = self.spacing_mm[::-1] * (-1, -1, 1)
        affine = np.diag([*steps, 1.0])
        affine[:3, 3] = -steps * (np.array(self.shape[::-1]) - 1) / 2
        image = nib.Nifti1Image(voxels.T, affine)
        image.header.set_xyzt_units("mm")
        path.parent.mkdir(parents=True, exist_ok=True)
        nib.save(image, path)


@dataclass(frozen=True)
class Centre:
    """A site with one scanner.

    Attributes:
        gain: The stored value of a unit signal.
        gamma: The exponent of its contrast curve.
        noise: Standard deviation of the noise, as a share of a unit signal.
        blur_mm: Standard deviation of its point spread.
        slice_factor: How much thicker its slices are than the first centre's.
    """

    name: str
    scanner: str
    gain: float
    gamma: float
    noise: float
    blur_mm: float
    slice_factor: float

    def grid(self, shape: tuple[int, int, int], extent_mm: tuple[float, float, float]) -> Grid:
        """Return this centre's version of a grid."""
        return Grid((round(shape[0] / self.slice_factor), *shape[1:]), extent_mm)

    def acquire(self, signal: Field, grid: Grid, rng: np.random.Generator) -> NDArray[np.int16]:
        """Image a signal indexed [time,] z, y, x. Like any MR scanner's, the gain varies between scans."""
        blurred = ndimage.gaussian_filter(signal, self.blur_mm / grid.spacing_mm, axes=(-3, -2, -1))
        noisy = np.maximum(blurred, 0) ** self.gamma + self.noise * rng.standard_normal(
            signal.shape, np.float32
        )
        stored: NDArray[np.int16] = np.ceil(np.abs(noisy) * self.gain * rng.lognormal(0, 0.2)).astype(
            np.int16
        )
        return stored


CENTRES = (
    Centre("north", "A 3T", gain=500, gamma=1.0, noise=0.020, blur_mm=0.6, slice_factor=1.0),
    Centre("south", "B 1.5T", gain=1300, gamma=1.25, noise=0.040, blur_mm=1.0, slice_factor=1.3),
    Centre("east", "C 3T", gain=280, gamma=0.8, noise=0.025, blur_mm=1.5, slice_factor=1.15),
    Centre("west", "D 1.5T", gain=800, gamma=1.1, noise=0.045, blur_mm=0.8, slice_factor=1.4),
    Centre("central", "E 3T", gain=1700, gamma=0.9, noise=0.030, blur_mm=1.3, slice_factor=1.2),
)


def first_centres(count: int) -> tuple[Centre, ...]:
    """Return this many centres."""
    if not 1 <= count <= len(CENTRES):
        raise ValueError(f"centres must be between 1 and {len(CENTRES)}, not {count}")
    return CENTRES[:count]


def inside(distance_mm: Field, softness_mm: float = 1.0) -> Field:
    """Turn a signed distance into the share of each voxel that lies on its positive side."""
    return np.clip(0.5 + distance_mm / (2 * softness_mm), 0, 1)


def blend(base: Field | float, other: Field | float, share: Field) -> Field:
    """Replace a share of each voxel."""
    return base + (other - base) * share
