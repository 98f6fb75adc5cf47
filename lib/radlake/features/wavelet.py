"""The undecimated wavelet transform, computed only around the region.

Taps are added in PyWavelets' order and precision, so the bands equal its own to the last bit. That matters
where a band is zero but for rounding, since zero is a bin edge.
"""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
import pywt

from radlake.features.filters.wavelet import Wavelet
from radlake.features.region import Region
from radlake.imaging.field import Array, Field
from radlake.jit import kernel


class _Pass(NamedTuple):
    """One level along one axis: by output and term, which tap multiplies which input."""

    axis: int
    taps: Array
    inputs: Array


def wavelet_bands(image: Field, region: Region, settings: Wavelet) -> Iterator[tuple[Array, float]]:
    """Yield each band's intensities in the region and its gain on a constant, the approximation last."""
    length = pywt.Wavelet(settings.wavelet).dec_len
    # Work back from the region to the voxels that each level reads; levels reuse the undilated filter.
    wanted = [np.arange(side.start, side.stop) for side in region.box]
    levels = []
    for _ in range(settings.start_level + settings.level):
        starts = [
            int(indices.searchsorted(side.start)) for indices, side in zip(wanted, region.box, strict=True)
        ]
        box = tuple(
            slice(start, start + size) for start, size in zip(starts, region.inside.shape, strict=True)
        )
        passes = []
        for axis in settings.axes[::-1]:
            taps, inputs = _terms(wanted[axis], image.shape[axis], length)
            wanted[axis] = np.unique(inputs)
            passes.append(_Pass(axis, taps, wanted[axis].searchsorted(inputs)))
        levels.append((passes, box))
    voxels = image.read(np.ix_(*(indices % size for indices, size in zip(wanted, image.shape, strict=True))))
    voxels = np.ascontiguousarray(voxels, np.float32 if voxels.dtype == np.float32 else np.float64)
    filters, gain = _filters(settings.wavelet, voxels.dtype), 1.0
    for level, (passes, box) in enumerate(levels[::-1]):
        bands = _split(voxels, gain, passes, filters)
        approximation, gain = next(bands)
        voxels = approximation.copy()
        if level >= settings.start_level:
            yield from ((band[box][region.inside], band_gain) for band, band_gain in bands)
    yield voxels[region.inside], gain


@cache
def _filters(name: str, dtype: np.dtype[np.floating]) -> Array:
    """Read both filters off an impulse, since PyWavelets' float32 taps are not its float64 ones rounded."""
    length = pywt.Wavelet(name).dec_len
    impulse = np.zeros(length, dtype)
    impulse[length // 2] = 1
    return np.array(pywt.swt(impulse, name, level=1)[0])


def _terms(outputs: Array, size: int, length: int) -> tuple[Array, Array]:
    """List the terms of a periodic convolution; an odd axis gains one wrapped voxel."""
    period = size + size % 2
    newest, term = outputs[:, None] + length // 2, np.arange(length)
    # The terms that wrap past the end are added in reverse.
    taps = np.where(term <= newest - period, newest - period - term, term)
    return taps, (newest - taps) % period


def _split(voxels: Array, gain: float, passes: list[_Pass], filters: Array) -> Iterator[tuple[Array, float]]:
    """Yield the bands depth first, low-pass before high-pass, each overwriting the one before."""
    if not passes:
        yield voxels, gain
        return
    axis, taps, inputs = passes[0]
    before, after = voxels.shape[:axis], voxels.shape[axis + 1 :]
    lines = voxels.reshape(int(np.prod(before)), voxels.shape[axis], -1)
    band = np.empty((len(lines), len(taps), lines.shape[2]), voxels.dtype)
    for weights in filters:
        band.fill(0)
        _convolve(lines, weights[taps], inputs, band)
        yield from _split(band.reshape(*before, -1, *after), gain * float(weights.sum()), passes[1:], filters)


@kernel
def _convolve(lines: Array, weights: Array, inputs: Array, band: Array) -> None:
    for outer in range(band.shape[0]):
        for output in range(band.shape[1]):
            for term in range(weights.shape[1]):
                weight, source = weights[output, term], np.uint64(inputs[output, term])
                for inner in range(band.shape[2]):
                    band[outer, output, inner] += weight * lines[outer, source, inner]
