"""The intensity-volume histogram: the share of a region that has at least each intensity."""

import math
from typing import NamedTuple

import numpy as np

from radlake.features.firstorder import Distribution
from radlake.features.ibsi.settings import IbsiSettings

ARBITRARY_BINS = 1000
"""The manual's choice for intensities in arbitrary units."""
FRACTIONS = np.array([0.1, 0.9])
ROUNDING = 1e-9


class _Bins(NamedTuple):
    """A `number` of bins of one `width` from `start`, whose levels are `first`, `first + step` and so on.

    The number has a fraction when the range of intensities ends within a bin.
    """

    start: float
    width: float
    number: float
    first: float
    step: float


def ivh_features(
    distribution: Distribution, settings: IbsiSettings, *, is_filtered: bool
) -> dict[str, float]:
    """Read the curve at a tenth and at nine tenths of each axis."""
    start, width, number, first, step = _bins(distribution, settings, is_filtered)
    size, count = distribution.size, math.ceil(number - ROUNDING)
    reached = np.ceil(FRACTIONS * (number - 1) - ROUNDING)
    v10, v90 = (1 - distribution.count_below(start + (reached - ROUNDING) * width) / size).tolist()
    # The least level that at most a share of the voxels reach lies just above the brightest of the others.
    brightest = distribution.ranked(size - 1 - (FRACTIONS * size + ROUNDING).astype(np.int64))
    below = (
        np.minimum(np.floor((brightest - start) / width + ROUNDING), count - 1)
        if width
        else np.full(2, count - 1)
    )
    i10, i90 = (first + (below + 1) * step).tolist()
    return {
        "v10": v10,
        "v90": v90,
        "i10": i10,
        "i90": i90,
        "diff_v10_v90": v10 - v90,
        "diff_i10_i90": i10 - i90,
    }


def _bins(distribution: Distribution, settings: IbsiSettings, is_filtered: bool) -> _Bins:
    least, most = float(distribution.values[0]), float(distribution.values[-1])
    width = settings.ivh_bin_width
    if is_filtered or settings.ivh_bin_count or not (width or settings.round_intensities):
        count = settings.ivh_bin_count or ARBITRARY_BINS
        return _Bins(least, (most - least) / count, count, 1, 1)
    low, high = settings.intensity_range or (least, None)
    high = most if high is None else high
    if width:
        return _Bins(low, width, max((high - low) / width, 1), low + width / 2, width)
    return _Bins(math.ceil(low) - 0.5, 1, math.floor(high) - math.ceil(low) + 1, math.ceil(low), 1)
