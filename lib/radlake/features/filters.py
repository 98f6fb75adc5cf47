"""The derived images of each image type, as intensities of the region's voxels."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import SimpleITK as sitk

from radlake.features import laplacian
from radlake.features.params import ImageType
from radlake.features.region import Region
from radlake.features.settings import RegionSettings
from radlake.features.wavelet import wavelet_bands
from radlake.imaging.field import Array, Field, Floats, grow, relative_to
from radlake.imaging.volume import Volume

LINEAR = frozenset({"Original", "Wavelet", "LoG"})

POINTWISE: dict[str, Callable[[Floats, np.float64], Floats]] = {
    "Square": lambda values, peak: (values * (1 / np.sqrt(peak))) ** 2,
    "SquareRoot": lambda values, peak: np.sign(values) * np.sqrt(np.abs(values) * peak),
    "Logarithm": lambda values, peak: (
        np.sign(values) * np.log(np.abs(values) + 1) * (peak / np.log(peak + 1))
    ),
    "Exponential": lambda values, peak: np.exp(np.log(peak) / peak * values),
}
"""Each is scaled so that the image's largest magnitude, `peak`, stays as it is."""


class Derived(NamedTuple):
    """One derived image.

    Attributes:
        values: The region's intensities, or None if the image is too small for the filter.
        gain: What a linear filter makes of a constant image of ones.
    """

    values: Array | None
    gain: float = 0.0


def derive(image: Field, region: Region, image_type: ImageType, *, planar: bool) -> Iterator[Derived]:
    """Yield the images of one type in the order of its `image_names`."""
    match image_type.kind:
        case "Original":
            yield Derived(region.values(image), 1.0)
        case "Wavelet":
            yield from map(Derived._make, wavelet_bands(image, region, image_type.settings))
        case "LoG":
            axes = (1, 2) if planar else (0, 1, 2)
            for sigma in image_type.settings.sigma:
                defined = laplacian.is_defined(image.shape, region, sigma, axes)
                yield Derived(laplacian.laplacian(image, region, sigma, axes) if defined else None)
        case "Gradient":
            yield Derived(_gradient(image, region, use_spacing=image_type.settings.gradient_uses_spacing))
        case kind:
            peak = np.max([(-float(slab.min()), float(slab.max())) for _, slab in image.slabs()])
            yield Derived(POINTWISE[kind](region.values(image).astype(np.float64), peak))


def _gradient(image: Field, region: Region, *, use_spacing: bool) -> Array:
    window = grow(region.box, 1, image.shape)
    magnitude = sitk.GradientMagnitudeImageFilter()
    magnitude.SetNumberOfThreads(1)
    magnitude.SetUseImageSpacing(use_spacing)
    result = magnitude.Execute(Volume(image.read(window), region.spacing_mm[::-1]).to_sitk())
    values: Array = sitk.GetArrayViewFromImage(result)[relative_to(region.box, window)][region.inside]
    return values


def standardize(image: Field, settings: RegionSettings) -> Field:
    """Apply PyRadiomics' `normalize`: a z-score over the whole image, clipped and then scaled."""
    total = squares = np.float64(0)
    level = float(image.read(np.s_[:1, :1, :1]).item())
    for _, slab in image.slabs():
        values = np.subtract(slab, level, dtype=np.float64).ravel()
        total, squares = total + values.sum(), squares + values @ values
    count = image.stored.size
    mean, spread = level + total / count, np.sqrt((squares - total * total / count) / (count - 1))
    limit = settings.remove_outliers or np.inf

    def step(voxels: Array) -> Array:
        scores = np.subtract(voxels, mean, dtype=np.float64) * (1 / spread)
        scaled: Floats = scores.clip(-limit, limit) * settings.normalize_scale
        return scaled

    return image.then(step)
