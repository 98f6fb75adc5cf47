"""Filtering through the Fourier transform, in single precision, transforming back only around the region."""

import numpy as np
from scipy import fft

from radlake.features.convolution import check_voxels, extended
from radlake.features.filters.convolutional import Boundary
from radlake.features.region import Region
from radlake.imaging.field import Array, Field, Floats
from radlake.imaging.geometry import bounding_box


class Spectrum:
    """A whole image's transform along the axes that have a margin, halved along x.

    Attributes:
        sizes: The transform's length along z, y and x; 1 along an axis that is not transformed.
        steps: Along each axis, the frequencies that are held, in cycles per length.
    """

    def __init__(self, image: Field, margins: tuple[int, ...], boundary: Boundary, band: float = 0.5) -> None:
        """Pad the image by the margins, unless it is periodic, and keep up to `band` cycles per voxel."""
        self._axes = [axis for axis in (2, 1, 0) if margins[axis]]
        self._margins = (0, 0, 0) if boundary == "periodic" else margins
        check_voxels(image.shape, self._margins)
        if any(self._margins):
            whole = tuple(slice(0, size) for size in image.shape)
            image = Field(extended(image.read, image.shape, whole, self._margins, boundary))
        # Working on differences from one voxel makes a flat image give a flat response.
        self._level = float(image.read(np.s_[:1, :1, :1]).item())
        self.sizes = [size if axis in self._axes else 1 for axis, size in enumerate(image.shape)]
        every = [fft.ifftshift(np.arange(size) - size // 2) for size in self.sizes[:2]]
        every.append(np.arange(self.sizes[2] // 2 + 1))
        self.steps = [
            steps[np.abs(steps) <= band * size + 1] for steps, size in zip(every, self.sizes, strict=True)
        ]
        self._values = np.empty((image.shape[0], *map(len, self.steps[1:])), np.complex64)
        for part, slab in image.slabs():
            across = fft.rfft(
                np.subtract(slab, self._level, out=np.empty(slab.shape, np.float32), dtype=np.float64)
            )
            self._values[part] = self._forward(across[:, :, : len(self.steps[2])], 1)
        if 0 in self._axes:
            self._values = self._forward(self._values, 0)

    def _forward(self, values: Array, axis: int) -> Array:
        values = fft.fft(values, axis=axis, overwrite_x=True)
        return values if len(self.steps[axis]) == self.sizes[axis] else values.take(self.steps[axis], axis)

    def response(self, transfer: Array, region: Region) -> Floats:
        """Multiply by a transfer function over `steps`, once only, and give the region's response."""
        box = [
            slice(side.start + pad, side.stop + pad)
            for side, pad in zip(region.box, self._margins, strict=True)
        ]
        values = self._values if 0 in self._axes else self._values[box[0]]
        values *= transfer
        for axis in self._axes[::-1]:
            before, size = (slice(None),) * axis, self.sizes[axis]
            if axis < 2 and len(self.steps[axis]) < size:
                filled = np.zeros((*values.shape[:axis], size, *values.shape[axis + 1 :]), values.dtype)
                filled[(*before, self.steps[axis])] = values
                values = filled
            inverse = fft.irfft if axis == 2 else fft.ifft
            values = inverse(values, size, axis, overwrite_x=True)[(*before, box[axis])]
        response: Floats = values[region.inside].astype(np.float64) + self._level * float(
            transfer.flat[0].real
        )
        return response


def pooled_moduli(
    voxels: Array, kernels: Array, plane: tuple[int, int], inside: Array, pool: np.ufunc
) -> Array:
    """Convolve each slice with complex 2D kernels, and pool the moduli at the region's voxels.

    Args:
        voxels: The region's box, with the kernels' radius around it along the axes of `plane`.
        kernels: By kernel, row and column.
        plane: The array axes of the rows and columns.
        inside: The region in its box.
        pool: `np.add` or `np.maximum`.
    """
    (across,) = {0, 1, 2} - set(plane)
    pooled = np.zeros(inside.shape, np.float32)
    height, width = kernels.shape[1:]
    transfers: dict[tuple[int, ...], Array] = {}
    gains = kernels.sum(axis=(1, 2))
    for part, mask, result in zip(
        *(np.moveaxis(each, across, 0) for each in (voxels, inside, pooled)), strict=True
    ):
        if not mask.any():
            continue
        rows, columns = bounding_box(mask[None])[1:]
        part = part[rows.start : rows.stop + height - 1, columns.start : columns.stop + width - 1]
        sizes = tuple(16 * fft.next_fast_len(-(-size // 16), real=True) for size in part.shape)
        if sizes not in transfers:
            transfers[sizes] = fft.fft2(kernels.astype(np.complex64), sizes)
        level = float(part[0, 0])
        values = fft.fft2((part - level).astype(np.float32), sizes) * transfers[sizes]
        values = fft.ifft(values, axis=1, overwrite_x=True)[:, height - 1 : part.shape[0]]
        values = fft.ifft(values, axis=2, overwrite_x=True)[:, :, width - 1 : part.shape[1]]
        result[rows, columns] = pool.reduce(
            np.abs(values + (level * gains).astype(np.complex64)[:, None, None])
        )
    moduli: Array = pooled[inside]
    return moduli
