"""Recognises a region that lies wholly outside the patient, where a misplaced mask often lands."""

from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

CORNER_VOXELS = 4
AIR_HU = -900
CONTRAST = 5
"""The patient is brighter than noisy background by at least this many times the noise's range."""


def on_background(image: NDArray[Any], mask: NDArray[Any]) -> bool:
    """Tell whether every voxel of a mask holds background, which the image's corners show.

    Background is a constant, as around a stripped brain, or the air of a CT, or the noise floor of a
    magnitude image. A dark region that the patient encloses, such as a cavity, is not background.
    """
    values = image[mask != 0]
    ends = (slice(CORNER_VOXELS), slice(-CORNER_VOXELS, None))
    corners = sorted((image[corner] for corner in product(ends, repeat=3)), key=np.max)
    typical = corners[len(corners) // 2 - 1]
    low, high = float(typical.min()), float(typical.max())
    if low == high == values.min() == values.max():
        return high == 0 or high == image.min() < image.max()
    ceiling = AIR_HU if high < AIR_HU else 2 * high - low
    if values.max() > ceiling:
        return False
    noise_floor = 0 <= image.min() <= low < high - low
    dark = (high < AIR_HU or noise_floor) and image.max() - low > CONTRAST * (ceiling - low)
    return bool(dark and _reaches_a_corner(image <= ceiling, mask != 0))


def _reaches_a_corner(dark: NDArray[np.bool_], inside: NDArray[np.bool_]) -> bool:
    """Slice by slice, since the airways join the lungs to the air around the patient."""
    from scipy import ndimage

    for z in np.flatnonzero(inside.any(axis=(1, 2))):
        pieces, _ = ndimage.label(dark[z])
        if not np.isin(pieces[inside[z]], pieces[[0, 0, -1, -1], [0, -1, 0, -1]]).all():
            return False
    return True
