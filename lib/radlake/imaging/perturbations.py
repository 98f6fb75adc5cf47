"""Perturbs the part of a scan around a region, after Zwanenburg et al. (2019), Scientific Reports 9:614.

As there, noise is added first, and one interpolation then rotates, shifts and resamples the image. Contours
are not redrawn from supervoxels: their outline moves by a distance that varies smoothly along it.

Here arrays are indexed by slice, row and column, whichever axis of the scan runs across its slices.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import ndimage

from radlake.imaging.distance import distance_to
from radlake.imaging.field import Array, Box, Floats, grow
from radlake.imaging.geometry import bounding_box
from radlake.imaging.perturbation_options import Strength
from radlake.imaging.scanner import Noise, Scanner, noise_level
from radlake.imaging.turning import gather_turned

WAVE_MM = 6.0
"""The SD of the Gaussian that smooths a contour's random displacement, which makes bumps of about 2 cm."""
WIDEST_SDS = 2.5
"""That displacement is cut off at this many of its standard deviations."""


@dataclass(frozen=True)
class Perturbation:
    """The random numbers of one perturbation that all the regions of a scan share.

    Attributes:
        angle: In radians, within the slices.
        shift: In voxels of the extraction grid, along each axis.
        noise_start: See `Noise.at`.
        seed: Seeds the contours.
    """

    angle: float
    shift: Floats
    noise_start: float
    scanner: Scanner
    seed: int

    @classmethod
    def drawn(cls, rng: np.random.Generator, strength: Strength) -> Self:
        """Draw one. Turning a change off leaves the others' numbers as they were."""
        return cls(
            angle=np.radians(strength.rotation_degrees) * rng.uniform(-1, 1),
            shift=strength.shift_voxels * rng.uniform(-1, 1, 3),
            noise_start=rng.random(),
            scanner=Scanner.drawn(rng, gain=strength.gain, contrast=strength.contrast, bias=strength.bias),
            seed=int(rng.integers(2**63)),
        )


@dataclass(frozen=True)
class Sampling:
    """The grid that features are computed on.

    Attributes:
        spacing_mm: Its voxel size.
        margin: How many of its voxels the features read around a region, along each axis.
        cubic: Whether to interpolate with a cubic B-spline rather than linearly.
        by_slice: Whether nothing may move from one slice to the next.
    """

    spacing_mm: tuple[float, ...]
    margin: tuple[int, ...]
    cubic: bool
    by_slice: bool


class Pose(NamedTuple):
    """Where a moved grid's slices and pixels lie in the scan, as fractional indices."""

    depths: Floats
    rows: Floats
    columns: Floats

    def within(self, box: Box) -> "Pose":
        """Keep a part of the grid."""
        return Pose(self.depths[box[0]], self.rows[box[1:]], self.columns[box[1:]])

    def places(self, shape: tuple[int, ...]) -> list[Floats]:
        """Say roughly where each axis runs through a scan, from -1 to 1."""
        middles = self.depths, self.rows.mean(axis=1), self.columns.mean(axis=0)
        return [(2 * along + 1) / size - 1 for along, size in zip(middles, shape, strict=True)]


@dataclass(frozen=True)
class _Window:
    """A box of the scan, laid out for `gather_turned`."""

    voxels: Array
    box: Box

    @classmethod
    def of(cls, part: Array, box: Box) -> Self:
        return cls(np.ascontiguousarray(part.transpose(1, 2, 0), np.float32), box)

    def read(self, pose: Pose, *, cubic: bool = False) -> Array:
        depths, rows, columns = (along - side.start for along, side in zip(pose, self.box, strict=True))
        return gather_turned(self.voxels, depths, rows, columns, cubic)


class Surroundings:
    """A region with the image around it, prepared once for many perturbations.

    Args:
        image: The whole scan.
        spacing_mm: Its voxel size.
        box: The region's bounding box.
        drawn: The masks whose contours vary, by name.
        fixed: Masks that only move with the image.
        rng: Draws the noise.

    Attributes:
        noise_sd: The standard deviation of the noise that is added.
    """

    def __init__(
        self,
        image: Array,
        spacing_mm: Sequence[float],
        box: Box,
        *,
        drawn: Mapping[str, Array],
        fixed: Mapping[str, Array],
        sampling: Sampling,
        strength: Strength,
        rng: np.random.Generator,
    ) -> None:
        self._shape, self._spacing = image.shape, np.array(spacing_mm)
        self._sampling, self._strength = sampling, strength
        self._farthest_mm = strength.grow_mm + WIDEST_SDS * strength.contour_mm
        self._lay_grid(box)
        near = self._window(box, self._farthest_mm)
        self._levels = {name: _Window.of(self._level(mask[near] != 0), near) for name, mask in drawn.items()}
        self._fixed = {name: _Window.of(mask[near], near) for name, mask in fixed.items()}
        self.noise_sd = strength.noise * noise_level(image[near])
        wide = self._window(box, self._farthest_mm + np.multiply(sampling.margin, sampling.spacing_mm))
        self._image = _Window.of(image[wide], wide)
        noise = self.noise_sd * rng.standard_normal(self._image.voxels.shape, np.float32)
        for each in (self._image.voxels, noise) if sampling.cubic else ():
            ndimage.spline_filter(each, output=each, mode="mirror")
        self._noise = Noise(noise)

    def pose(self, perturbation: Perturbation) -> Pose:
        """Rotate and shift the grid."""
        shift_mm = perturbation.shift * self._sampling.spacing_mm * [not self._sampling.by_slice, 1, 1]
        z, y, x = (along + more for along, more in zip(self._axes_mm, shift_mm, strict=True))
        cos, sin = np.cos(perturbation.angle), np.sin(perturbation.angle)
        turned = z, np.add.outer(cos * y, sin * x), np.add.outer(-sin * y, cos * x)
        return Pose(
            *(along / side + at for along, side, at in zip(turned, self._spacing, self._centre, strict=True))
        )

    def masks(self, perturbation: Perturbation, pose: Pose) -> tuple[dict[str, Array], dict[str, Array]]:
        """Return the drawn and the fixed masks on the moved grid. Both stop at the image's edge."""
        depths, rows, columns = (
            np.abs(along + 0.5 - size / 2) <= size / 2 for along, size in zip(pose, self._shape, strict=True)
        )
        seen, part = depths[:, None, None] & (rows & columns), pose.within(self._near)
        rng, drawn, fixed = np.random.default_rng(perturbation.seed), {}, {}
        for name, level in self._levels.items():
            drawn[name] = np.zeros_like(seen)
            drawn[name][self._near] = (level.read(part) < self._displacement(rng)) & seen[self._near]
        for name, mask in self._fixed.items():
            fixed[name] = (mask.read(pose) >= 0.5) & seen
        return drawn, fixed

    def around(self, mask: Array) -> Box:
        """Return the part of the grid that a mask's features read."""
        return grow(bounding_box(mask), self._sampling.margin, mask.shape)

    def image(self, perturbation: Perturbation, pose: Pose) -> Array:
        """Return the voxels at a pose, with noise."""
        noisy = self._image.voxels + self._noise.at(perturbation.noise_start)
        return _Window(noisy, self._image.box).read(pose, cubic=self._sampling.cubic)

    def _lay_grid(self, box: Box) -> None:
        """Cover all that a perturbed region's features can read, around a voxel in the box's middle."""
        step_mm = np.array(self._sampling.spacing_mm)
        self._centre = np.array([(side.start + side.stop) // 2 for side in box])
        near = np.ceil(self._turned_mm(box, self._farthest_mm) / step_mm).astype(int)
        wide = near + self._sampling.margin
        ends = np.array([-0.5 - self._centre, np.subtract(self._shape, 0.5) - self._centre])
        ends = np.trunc(ends * self._spacing / step_mm).astype(int)
        first, last = np.clip(ends, -wide, wide)
        self._axes_mm = [np.arange(a, b + 1) * step for a, b, step in zip(first, last, step_mm, strict=True)]
        self._near = tuple(map(slice, np.maximum(-near - first, 0).tolist(), (near - first + 1).tolist()))
        self._waves = [
            _wave_weights(along[side]) for along, side in zip(self._axes_mm, self._near, strict=True)
        ]

    def _turned_mm(self, box: Box, more_mm: float | Floats) -> Floats:
        """How far from its middle a grown box can reach along each axis, when it is rotated and shifted."""
        half = np.array([side.stop - side.start + 1 for side in box]) / 2 * self._spacing + more_mm
        half[1:] += np.sin(np.radians(self._strength.rotation_degrees)) * half[:0:-1]
        return np.asarray(half + self._strength.shift_voxels * np.array(self._sampling.spacing_mm))

    def _window(self, box: Box, more_mm: float | Floats) -> Box:
        middle = tuple(slice(at, at + 1) for at in self._centre.tolist())
        halves = np.ceil(self._turned_mm(box, more_mm) / self._spacing).astype(int) + 1
        return grow(middle, halves.tolist(), self._shape)

    def _level(self, inside: Array) -> Array:
        """Give the distance from the outline, negative inside, as far as any displacement can tell."""
        spacing = (np.inf, *self._spacing[1:]) if self._sampling.by_slice else tuple(self._spacing)
        cap = np.float32(self._farthest_mm + max(filter(np.isfinite, spacing)) / 2)
        outer, inner = (distance_to(each, spacing, float(cap), to_faces=True) for each in (inside, ~inside))
        return np.asarray(np.minimum(outer, cap) - np.minimum(inner, cap))

    def _displacement(self, rng: np.random.Generator) -> Array:
        """Draw how far outwards the outline moves at each voxel."""
        growth, (z, y, x) = self._strength.grow_mm * rng.uniform(-1, 1), self._waves
        knots = rng.standard_normal((z.shape[1], y.shape[1], x.shape[1]), np.float32)
        knots *= self._strength.contour_mm
        field = np.tensordot(z, y @ knots @ x.T, 1)
        widest = WIDEST_SDS * self._strength.contour_mm
        field.clip(-widest, widest, out=field)
        field += np.float32(growth)
        return field


def _wave_weights(along_mm: Floats) -> Array:
    """Weigh evenly spaced knots for each position, so that independent knots give it unit variance."""
    knots = np.arange(along_mm[0] - 2 * WAVE_MM, along_mm[-1] + 3 * WAVE_MM, WAVE_MM)
    weights = np.exp(-0.5 * np.minimum(np.abs(along_mm[:, None] - knots) / WAVE_MM, 6) ** 2)
    return np.asarray(weights / np.linalg.norm(weights, axis=1, keepdims=True), np.float32)
