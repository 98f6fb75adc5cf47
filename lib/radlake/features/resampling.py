"""Put image and mask on the grid that PyRadiomics extracts from: resampled, cropped or as they are."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import SimpleITK as sitk

from radlake.errors import Refusal
from radlake.features.params import MaskInterpolation, Params
from radlake.features.region import Region
from radlake.imaging.bspline import MARGIN, REACH, interpolate, spline_filter
from radlake.imaging.field import HELD_VOXELS, Array, Box, Field, Floats, grow
from radlake.imaging.geometry import bounding_box
from radlake.imaging.separable import AxisFilter
from radlake.imaging.volume import Volume

MAX_VOXELS = 2**26
OUTSIDE = 2
"""Marks the resampled mask's voxels that lie beyond the image."""
WHOLE_NUMBER_TOLERANCE = 1e-7
HALFWAY = 1e-6
"""Positions nearer than this to the middle between two voxels count as halfway."""


@dataclass(frozen=True)
class Cropping:
    """The image's own grid, within a box."""

    box: Box
    region: Region
    overhangs = False

    def apply(self, image: Field) -> Field:
        """Crop an image."""
        return image.crop(self.box)


@dataclass(frozen=True)
class Target:
    """A new grid; every attribute runs x, y, z."""

    size: tuple[int, ...]
    spacing_mm: tuple[float, ...]
    origin_mm: tuple[float, ...]
    direction: tuple[float, ...]

    def positions(self, source: Volume) -> list[Floats]:
        """Locate the new voxels along the source's z, y and x axes, as fractional indices."""
        axes = np.reshape(source.direction, (3, 3)) * source.spacing_mm
        first = np.linalg.solve(axes, np.subtract(self.origin_mm, source.origin_mm))
        steps = np.divide(self.spacing_mm, source.spacing_mm)
        return [first[axis] + steps[axis] * np.arange(self.size[axis]) for axis in (2, 1, 0)]

    def sample(self, source: sitk.Image, interpolator: str, pixel_type: int, *, beyond: int = 0) -> Array:
        """Resample with ITK, giving `beyond` to voxels outside the source."""
        resampler = sitk.ResampleImageFilter()
        resampler.SetNumberOfThreads(1)
        resampler.SetSize(self.size)
        resampler.SetOutputSpacing(self.spacing_mm)
        resampler.SetOutputOrigin(self.origin_mm)
        resampler.SetOutputDirection(self.direction)
        resampler.SetInterpolator(getattr(sitk, interpolator))
        resampler.SetOutputPixelType(pixel_type)
        resampler.SetDefaultPixelValue(beyond)
        voxels: Array = sitk.GetArrayFromImage(resampler.Execute(source))
        return voxels


@dataclass(frozen=True)
class Resampling:
    """A new grid around the region.

    Attributes:
        source: The image's grid.
        target: The new one.
        interpolator: SimpleITK's name for the image's interpolator.
        region: The region on the new grid.
        outside: The new voxels that lie beyond the image, and are therefore zero.
    """

    source: Volume
    target: Target
    interpolator: str
    region: Region
    outside: Array

    @property
    def overhangs(self) -> bool:
        """Whether some new voxels lie beyond the image."""
        return bool(self.outside.any())

    @cached_property
    def _positions(self) -> list[Floats]:
        return self.target.positions(self.source)

    def _filters(self, margin: int) -> list[AxisFilter]:
        axes = zip(self._positions, self.source.array.shape, strict=True)
        return [spline_filter(positions, size, margin) for positions, size in axes]

    def apply(self, image: Field) -> Field:
        """Resample an image, keeping its pixel type."""
        dtype = image.read(np.s_[:1, :1, :1]).dtype
        if self.interpolator != "sitkBSpline":
            return self._with_itk(image, dtype)
        # Rounding to a narrower type turns the least error into a whole step.
        voxels = interpolate(image, self._filters(MARGIN if dtype == np.float64 else REACH))
        voxels[self.outside] = 0
        if self._rounding_decides(voxels, dtype):
            return self._with_itk(image, dtype)
        if dtype.kind != "f":
            voxels = voxels.clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
        return Field(voxels.astype(dtype, copy=False))

    def _rounding_decides(self, voxels: Floats, dtype: np.dtype[np.generic]) -> bool:
        """Tell whether whole numbers came out, whose truncation or bin ITK's last bit would decide."""
        hits_voxels = all(_near_whole(positions).any() for positions in self._positions)
        if dtype.kind == "f" and not hits_voxels:
            return False
        return bool((_near_whole(voxels) & (np.abs(voxels) > 0.5)).any())

    def _with_itk(self, image: Field, dtype: np.dtype[np.generic]) -> Field:
        # Cropping moves the origin and with it the last bit, so it is kept for large floating-point images.
        window = tuple(slice(0, size) for size in image.shape)
        if dtype.kind == "f" and image.stored.size > HELD_VOXELS:
            window = tuple(entry.window for entry in self._filters(REACH))
        part = self.source.with_array(image.read(window)).to_sitk()
        part.SetOrigin(part.TransformIndexToPhysicalPoint([side.start for side in window[::-1]]))
        return Field(self.target.sample(part, self.interpolator, part.GetPixelID()))


def _near_whole(values: Floats) -> Array:
    near: Array = np.abs(values - np.rint(values)) < WHOLE_NUMBER_TOLERANCE
    return near


def plan_sampling(image: Volume, region: Region, params: Params) -> Cropping | Resampling:
    """Choose the working grid for a region given on the image's own.

    Raises:
        Refusal: If the new grid is too large, or nothing is left of the region on it.
    """
    settings = params.region
    cropped = settings.pre_crop
    if settings.spacing_mm is not None and settings.interpolator is not None:
        asked = np.array((*settings.spacing_mm, 0.0)[:3])
        kept = (asked == 0) | (np.array(region.inside.shape[::-1]) == 1)
        spacing = np.where(kept, image.spacing_mm, asked)
        if not np.allclose(image.spacing_mm, spacing):
            target = _target(image, region.box, spacing, settings.pad_distance)
            labels = _resample_mask(image, region, target, params.mask_interpolation)
            inside = labels == 1 if labels.dtype == np.uint8 else (labels >= 0.5) & (labels < OUTSIDE)
            if not inside.any():
                raise Refusal(
                    f"the region has {region.count} voxels, and none after resampling to "
                    f"{_sides(spacing)} mm; use a finer resampledPixelSpacing"
                )
            box = bounding_box(inside)
            resampled = Region(box, inside[box], target.spacing_mm[::-1])
            return Resampling(image, target, settings.interpolator, resampled, labels == OUTSIDE)
        cropped = True
    shape = image.array.shape
    box = grow(region.box, settings.pad_distance if cropped else max(shape), shape)
    return Cropping(box, region.within(box))


def check_size(size: Sequence[float], spacing_mm: Iterable[float], setting: str) -> None:
    """Refuse a grid, given along x, y and z, that has too many voxels."""
    if math.prod(size) > MAX_VOXELS:
        raise Refusal(
            f"resampling to {_sides(spacing_mm)} mm needs {_sides(size)} voxels, above the limit of "
            f"{MAX_VOXELS:,}; use a coarser {setting}"
        )


def _sides(values: Iterable[float]) -> str:
    return " × ".join(f"{value:g}" for value in values)


def _placed(image: Volume, labels: Array) -> sitk.Image:
    """Make a mask that starts at the image's first voxel."""
    return image.with_array(labels).to_sitk()


def _target(image: Volume, box: Box, spacing: Floats, padding: int) -> Target:
    """Lay a grid that shares the first voxel's corner with the image's over the box and its padding."""
    old = np.array(image.spacing_mm)
    ratio = old / spacing
    start, stop = np.array([(side.start, side.stop) for side in box[::-1]]).T
    first = np.maximum(np.floor((start - 0.5) * ratio - padding), 0)
    last = np.minimum(np.ceil((stop - 0.5) * ratio + padding), np.ceil(image.array.shape[::-1] * ratio) - 1)
    size = last - first + 1
    check_size(size.tolist(), spacing.tolist(), "resampledPixelSpacing")
    first_index = 0.5 * (spacing - old) / old + first / ratio
    origin = _placed(image, np.zeros((1, 1, 1), np.uint8)).TransformContinuousIndexToPhysicalPoint(
        first_index
    )
    return Target(tuple(size.astype(int).tolist()), tuple(spacing.tolist()), origin, image.direction)


def _resample_mask(image: Volume, region: Region, target: Target, interpolation: MaskInterpolation) -> Array:
    """Let ITK resample from the image's own origin, because its rounding settles voxels exactly halfway."""
    positions = target.positions(image)
    if interpolation == "nearest" and all(np.abs(along % 1 - 0.5).min() > HALFWAY for along in positions):
        return _nearest_labels(region, positions, image.array.shape)
    axes = zip(positions, region.box, image.array.shape, strict=True)
    size = [min(max(int(along[-1]) + 3, side.stop), limit) for along, side, limit in axes]
    voxels = np.zeros(size, np.uint8)
    voxels[region.box] = region.inside
    labels = _placed(image, voxels)
    if interpolation == "linear":
        return target.sample(labels, "sitkLinear", sitk.sitkFloat32, beyond=OUTSIDE)
    return target.sample(labels, "sitkNearestNeighbor", sitk.sitkUInt8, beyond=OUTSIDE)


def _nearest_labels(region: Region, positions: list[Floats], shape: tuple[int, ...]) -> Array:
    """Do what ITK does when no voxel is halfway."""
    nearest = [np.rint(along).astype(np.int64) for along in positions]
    labels = np.pad(region.inside, 1).view(np.uint8)
    for axis in (2, 1, 0):
        labels = labels.take(nearest[axis] - region.box[axis].start + 1, axis, mode="clip")
    for axis, (indices, size) in enumerate(zip(nearest, shape, strict=True)):
        labels.swapaxes(0, axis)[(indices < 0) | (indices >= size)] = OUTSIDE
    return labels
