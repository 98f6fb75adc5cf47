"""N4's iterations (Tustison et al., 2010), with the constants of ITK's filter, whose field they give.

The voxels lie on a grid, so the B-spline's weights factor by axis, and fitting or evaluating it takes three
small matrix products.
"""

from collections.abc import Sequence

import numpy as np

from radlake.imaging.field import Array, Floats
from radlake.imaging.geometry import bounding_box
from radlake.imaging.separable import along

BINS = 200
FIELD_FWHM = 0.15
"""The width of the Gaussian by which the field is taken to blur the histogram of log intensities."""
WIENER_NOISE = 0.01
_PADDED_BINS = 512
_MARGIN = (_PADDED_BINS - BINS) // 2


def log_bias(image: Array, fitted: Array, *, iterations: Sequence[int], tolerance: float) -> Floats:
    """Estimate the logarithm of the bias field at every voxel.

    Args:
        image: Intensities, which must be positive and not all equal where they are fitted.
        fitted: Marks the voxels to fit.
        iterations: The most for each mesh. The first mesh has one span along each axis; each next, twice as
            many.
        tolerance: A mesh is done when an update of the field has a smaller coefficient of variation.
    """
    box = bounding_box(fitted)
    corrected, field = np.log(image[fitted], dtype=np.float64), np.zeros(image.shape)
    for level, count in enumerate(iterations):
        bases = [_basis(size, 2**level) for size in image.shape]
        spline = _Spline([basis[part] for basis, part in zip(bases, box, strict=True)], fitted[box])
        lattice = np.zeros((2**level + 3,) * 3)
        for _ in range(count):
            controls = spline.fit(corrected - _sharpened(corrected))
            update = spline.values(controls)
            lattice += controls
            corrected -= update
            ratio = np.exp(-update)
            if ratio.std(ddof=1) <= tolerance * ratio.mean():
                break
        field += _transformed(bases, lattice)
    return field


class _Spline:
    """Lee, Wolberg and Shin's (1997) approximation of values at the marked voxels by a cubic B-spline."""

    def __init__(self, bases: Sequence[Floats], marked: Array) -> None:
        self._bases, self._voxels, self._scattered = bases, np.flatnonzero(marked), np.zeros(marked.shape)
        self._shares = [(basis**3 / np.square(basis).sum(axis=1, keepdims=True)).T for basis in bases]
        weight = _transformed([np.square(basis).T for basis in bases], marked)
        # As in ITK, a control point that the voxels barely touch stays at zero.
        self._scale = np.divide(1, weight, out=np.zeros_like(weight), where=weight > np.finfo("f4").eps / 10)

    def fit(self, values: Floats) -> Floats:
        self._scattered.ravel()[self._voxels] = values
        return _transformed(self._shares, self._scattered) * self._scale

    def values(self, controls: Floats) -> Floats:
        return _transformed(self._bases, controls).take(self._voxels)


def _transformed(matrices: Sequence[Floats], array: Array) -> Floats:
    return along(matrices[0], along(matrices[1], along(matrices[2], array, 2), 1), 0)


def _basis(size: int, spans: int) -> Floats:
    """Return each control point's weight (columns) at each voxel of an axis (rows)."""
    away = np.abs(np.linspace(0, spans, size)[:, None] - np.arange(-1, spans + 2))
    return np.asarray((np.maximum(2 - away, 0) ** 3 - 4 * np.maximum(1 - away, 0) ** 3) / 6)


def _sharpened(values: Floats) -> Floats:
    """Return what each log intensity is expected to be without the field, by deconvolving their histogram."""
    low, width = values.min(), np.ptp(values) / (BINS - 1)
    position = (values - low) / width
    below = position.astype(np.intp)
    fraction = position - below
    below += _MARGIN
    upper = np.bincount(below, fraction, _PADDED_BINS)
    histogram = np.bincount(below, minlength=_PADDED_BINS) - upper + np.roll(upper, 1)

    bins, fwhm = np.arange(_PADDED_BINS), FIELD_FWHM / width
    gaussian = (
        2 * np.sqrt(np.log(2) / np.pi) / fwhm * 0.5 ** (2 * np.minimum(bins, bins[::-1] + 1) / fwhm) ** 2
    )
    blur = np.fft.rfft(gaussian).real
    sharp = np.maximum(np.fft.irfft(np.fft.rfft(histogram) * blur / (blur**2 + WIENER_NOISE)), 0)
    total, count = np.fft.irfft(np.fft.rfft([sharp * (low + (bins - _MARGIN) * width), sharp]) * blur)
    expected = np.divide(total, count, out=np.zeros(_PADDED_BINS), where=count != 0)
    return np.asarray(expected[below] + np.diff(expected)[below] * fraction)
